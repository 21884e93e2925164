#include "cli/wording.h"

namespace tilewright {

std::string flag_wording(Term term) {
  switch (term) {
    case Term::kInputShapes:
      return "--input-shapes";
    case Term::kDims:
      return "--dim";
    case Term::kOptDims:
      return "--opt-dim";
    case Term::kOptShapes:
      return "--opt-shapes";
    case Term::kInputs:
      return "--inputs";
    case Term::kFreezeInitializers:
      return "--freeze-initializers";
    case Term::kNoGraphPasses:
      return "--no-graph-passes";
    case Term::kExact:
      return "--exact";
    case Term::kLog:
      return "--db";
    case Term::kTarget:
      return "--target";
    case Term::kWorker:
      return "--worker";
    case Term::kWorkerCopies:
      return "--workers";
    case Term::kWorkerWait:
      return "--worker-wait";
    case Term::kTrials:
      return "--trials";
    case Term::kTimeout:
      return "--timeout";
    case Term::kName:
      return "--name";
    case Term::kTestData:
      return "--test-data";
    case Term::kCalibrate:
      return "--calibrate";
    case Term::kMaxError:
      return "--max-error";
    case Term::kMetric:
      return "--metric";
    case Term::kMetricCommand:
      return "--metric-command";
    case Term::kScales:
      return "--scales";
    case Term::kPercentile:
      return "--percentile";
    case Term::kRequantise:
      return "--requantise";
    case Term::kDeniedOperators:
      return "--deny-op";
    case Term::kDeniedNodes:
      return "--deny-node";
    case Term::kAllowedOperators:
      return "--allow-op";
    case Term::kAllowedNodes:
      return "--allow-node";
    case Term::kHostSpeed:
      return "--host-speed";
    case Term::kAcceptBuilds:
      return "--accept";
    case Term::kHost:
      return "--host";
    case Term::kDriver:
      return "--driver";
    case Term::kTune:
      return "`tune MODEL.onnx`";
    case Term::kBuild:
      return "`tune build`";
    case Term::kInspect:
      return "`tune inspect`";
    case Term::kExplain:
      return "`tune db explain`";
    case Term::kVerify:
      return "`tune verify`";
    case Term::kDescribeTarget:
      return "`tune target`";
    case Term::kWriteTarget:
      return "`tune target -o FILE`";
    case Term::kExportLog:
      return "`tune db export`";
    case Term::kImportLog:
      return "`tune db import`";
    case Term::kTrainCostModel:
      return "`tune cost-model train`";
    case Term::kReplayTilings:
      return "--replay";
  }
  throw InternalError("every term has a wording");
}

}  // namespace tilewright
