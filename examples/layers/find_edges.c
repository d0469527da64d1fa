/* Defines a network layer by layer in C, builds it and runs it: a Sobel filter that outlines a square. */

#include <kiln/kiln.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 12 };

static kiln_error* error;

static void check(kiln_status status) {
  if (status == KILN_OK) return;
  fprintf(stderr, "error: %s\n", kiln_error_message(error));
  kiln_error_free(error);
  exit(1);
}

static void print_message(void* stream, kiln_severity severity, const char* message) {
  if (severity != KILN_VERBOSE) fprintf(stream, "%s\n", message);
}

/* edges = |horizontal gradient| + |vertical gradient| */
static kiln_network* define_network(void) {
  static const float sobel[2][3][3] = {{{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}},
                                       {{-1, -2, -1}, {0, 0, 0}, {1, 2, 1}}};
  const kiln_shape_range image_shape = {.min = {4, {1, 1, SIDE, SIDE}}};
  const kiln_shape sobel_shape = {4, {2, 1, 3, 3}}, channel_axis = {1, {1}};
  const kiln_window padded = {.size = sizeof(padded), .pads_before = {1, 1}, .pads_after = {1, 1}};
  kiln_network* network;
  kiln_tensor x, weights;

  check(kiln_network_create(&network, &error));
  check(kiln_add_input(network, "image", KILN_F32, &image_shape, &x, &error));
  check(kiln_add_constant(network, KILN_F32, &sobel_shape, sobel, sizeof(sobel), &weights, &error));
  check(kiln_add_convolution(network, x, weights, KILN_NO_TENSOR, &padded, 1, &x, &error));
  check(kiln_add_unary(network, KILN_ABS, x, &x, &error));
  check(kiln_add_reduce(network, KILN_REDUCE_SUM, x, &channel_axis, 0, &x, &error));
  check(kiln_add_output(network, "edges", x, &error));
  return network;
}

int main(void) {
  const kiln_build_options options = {.size = sizeof(options), .log = print_message, .user = stderr};
  kiln_network* network = define_network();
  kiln_engine* engine;
  kiln_context* context;
  float image[SIDE][SIDE] = {{0}}, edges[SIDE][SIDE];

  check(kiln_build(network, &options, &engine, &error));
  check(kiln_context_create(engine, NULL, &context, &error));

  for (int y = 3; y < SIDE - 3; ++y) {
    for (int x = 3; x < SIDE - 3; ++x) image[y][x] = 1;
  }
  check(kiln_context_write_input(context, 0, image, sizeof(image), &error));
  check(kiln_context_enqueue(context, NULL, &error));
  check(kiln_context_read_output(context, 0, edges, sizeof(edges), &error));
  for (int y = 0; y < SIDE; ++y) {
    for (int x = 0; x < SIDE; ++x) printf("%2.0f", edges[y][x]);
    printf("\n");
  }

  kiln_context_free(context);
  kiln_engine_free(engine);
  kiln_network_free(network);
  return 0;
}
