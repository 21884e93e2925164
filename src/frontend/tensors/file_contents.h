// What the readers of models and of tensor files share.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "support/array.h"
#include "support/error.h"

namespace tilewright::frontend {

// An array over `data` where kernels can use that in place, and else a copy.
Array share_or_copy(DType type, Dims dims, std::shared_ptr<std::byte> data);

// Files may hold any byte but zero for true, and kernels need a one. Other types pass unchanged.
Array with_plain_bools(Array array);

// The same error, at `where` unless it names a place already.
InputError located(const InputError& error, const std::string& where);

}  // namespace tilewright::frontend
