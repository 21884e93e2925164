// A program with the system's C++ library and an allocator of its own, which uses the wheel's compiler.
#include <tilewright/compiler.h>

#include <cstdlib>
#include <iostream>
#include <locale>

namespace {

// Its pointers are not malloc's, so the program crashes unless both sides of the interface use these operators.
constexpr std::size_t kOffset = 32;

struct DecimalComma : std::numpunct<char> {
  [[nodiscard]] char do_decimal_point() const override { return ','; }
};

}  // namespace

void* operator new(std::size_t size) {
  char* block = static_cast<char*>(std::malloc(size + kOffset));
  return block + kOffset;
}
void operator delete(void* pointer) noexcept {
  if (pointer != nullptr) std::free(static_cast<char*>(pointer) - kOffset);
}
void operator delete(void* pointer, std::size_t /*size*/) noexcept { operator delete(pointer); }

int main() {
  std::cout.imbue(std::locale(std::locale::classic(), new DecimalComma));
  try {
    tilewright::Compiler("missing.onnx", {}).build("missing.so");
  } catch (const tilewright::InputError& error) {
    std::cout << "caught: " << error.what() << "\n";
  }
  tilewright::Compiler compiler("convnet.onnx", {});
  std::cout << compiler.build("built by a host, with a long name.so").header_path << "\n";
  std::cout << std::uncaught_exceptions() << " in flight, " << 0.5 << "\n";
}
