#include <algorithm>

#include "api/builder/network.h"
#include "api/runtime/boundary.h"

using namespace kiln;
using namespace kiln::api;
using compose::DeclaredDim;
using compose::DeclaredInput;

kiln_status kiln_model_list_inputs(const char* path, const kiln_import_options* options,
                                   kiln_input_callback callback, void* user, kiln_error** error) {
  return guarded(error, [&] {
    required(callback, "callback");
    for (const DeclaredInput& input :
         list_inputs(required(path, "path"), to_import_options(read_options(options)))) {
      Ints sizes;
      for (const DeclaredDim& dim : input.dims.value_or(std::vector<DeclaredDim>())) {
        sizes.push_back(std::max<int64_t>(dim.size, -1));
      }
      const kiln_shape shape = to_c(sizes);
      callback(user, input.name.c_str(), static_cast<kiln_dtype>(input.dtype), input.dims ? &shape : nullptr);
    }
  });
}
