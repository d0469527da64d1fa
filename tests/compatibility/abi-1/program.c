/* Builds y = 2 * relu(x), takes the engine through memory and runs it, with the structs of this folder's
 * header. */

#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

static void check(kiln_status status) {
  if (status != KILN_OK) exit(status);
}

static kiln_engine* build_engine(void) {
  const kiln_shape_range rows = {{2, {1, 2}}, {2, {2, 2}}, {2, {4, 2}}};
  const kiln_build_options options = {.size = sizeof(options), .device = "cpu"};
  kiln_network* network;
  kiln_engine* engine;
  kiln_tensor x;
  check(kiln_network_create(&network, NULL));
  check(kiln_add_input(network, "x", KILN_F32, &rows, &x, NULL));
  check(kiln_add_unary(network, KILN_RELU, x, &x, NULL));
  check(kiln_add_binary(network, KILN_ADD, x, x, &x, NULL));
  check(kiln_add_output(network, "y", x, NULL));
  check(kiln_build(network, &options, &engine, NULL));
  kiln_network_free(network);
  return engine;
}

int main(void) {
  static char file[1 << 16];
  const kiln_context_options options = {.size = sizeof(options), .threads = 1};
  const kiln_shape shape = {2, {2, 2}};
  float values[] = {-1, 2, -3, 4};
  kiln_tensor_info info = {.size = sizeof(info)};
  kiln_engine* engine = build_engine();
  kiln_context* context;
  kiln_shape result;
  size_t bytes;

  check(kiln_engine_save_memory(engine, file, sizeof(file), &bytes, NULL));
  kiln_engine_free(engine);
  check(kiln_engine_load_memory(file, bytes, &engine, NULL));
  check(kiln_engine_output_info(engine, 0, &info, NULL));
  check(kiln_context_create(engine, &options, &context, NULL));
  check(kiln_context_set_input_shape(context, 0, &shape, NULL));
  check(kiln_context_write_input(context, 0, values, sizeof(values), NULL));
  check(kiln_context_enqueue(context, NULL, NULL));
  check(kiln_context_output_shape(context, 0, &result, NULL));
  check(kiln_context_read_output(context, 0, values, sizeof(values), NULL));
  printf("%s: %d x %d\n", info.name, (int)result.dims[0], (int)result.dims[1]);
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
  kiln_context_free(context);
  kiln_engine_free(engine);
  return 0;
}
