// Tunes a model, checks it, and builds its library:  tune_cpp MODEL.onnx TRIALS LOG.db OUT.so
#include <tilewright/compiler.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "usage: tune_cpp MODEL.onnx TRIALS LOG.db OUT.so\n";
    return 2;
  }
  try {
    tilewright::CompilerOptions options;
    options.log = argv[3];
    options.on_note = [](const tilewright::Message& note) { std::cerr << "note: " << note.text() << "\n"; };
    tilewright::Compiler compiler(argv[1], options);
    for (const tilewright::NodeSupport& node : compiler.node_support()) {
      if (!node.is_supported) std::cout << node.name << " is not supported: " << node.reason.text() << "\n";
    }

    tilewright::TuneOptions tuning;
    tuning.trials = std::stoll(argv[2]);
    const tilewright::TuneResult tuned = compiler.tune(tuning);
    std::cout << tuned.progress.trials << " trials: " << tuned.default_cost.amount << " to " << tuned.tuned_cost.amount
              << " " << name_of(tuned.tuned_cost.unit) << "\n";

    if (!compiler.verify().passed) {
      std::cerr << "the outputs differ from the reference interpreter's\n";
      return 1;
    }
    const tilewright::BuildResult built = compiler.build(argv[4]);
    std::cout << "Wrote " << argv[4] << " and " << built.header_path << "\n";
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 2;
  }
}
