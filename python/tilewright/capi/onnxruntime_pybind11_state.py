"""ONNX Runtime's exceptions, each as the one that Tilewright raises in its place."""

from tilewright import _errors

NoSuchFile = _errors.NoSuchFile
InvalidArgument = InvalidGraph = InvalidProtobuf = NoModel = NotImplemented = _errors.InputError
EngineError = EPFail = Fail = RuntimeException = _errors.Error
