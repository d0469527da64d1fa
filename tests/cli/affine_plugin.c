/* A plugin in plain C: y = FACTOR * gain[0] * x + offset, and then the sum of y. It negates y if an attribute
 * is the text "negate", and takes the offset from a second input. Two libraries are built, with different
 * FACTORs. */
#include <kiln/plugin.h>
#include <stdlib.h>
#include <string.h>

static int create(kiln_plugin_host* host, void* user, const kiln_plugin_attribute* attributes, int32_t count,
                  void** instance) {
  (void)user;
  float gain = FACTOR;
  for (const kiln_plugin_attribute* one = attributes; one != attributes + count; ++one) {
    if (one->text && strcmp(one->text, "negate") == 0) {
      gain = -gain;
    } else if (strcmp(one->name, "gain") == 0 && one->array.dtype == KILN_F32) {
      gain *= *(const float*)one->array.data;
    } else if (strcmp(one->name, "gain") == 0 && one->array.dtype == KILN_I64) {
      gain *= (float)*(const int64_t*)one->array.data;
    } else {
      host->fail(host, one->name);
      return 1;
    }
  }
  float* kept = malloc(sizeof(float));
  if (kept) *kept = gain;
  *instance = kept;
  return kept == NULL;
}

static int describe_outputs(kiln_plugin_host* host, void* instance, const kiln_plugin_operand* inputs,
                            int32_t count) {
  (void)instance;
  const kiln_plugin_operand sum = {.dtype = KILN_F32, .rank = 1, .dims = {1}};
  if (count < 1) return 1;
  host->add_output(host, inputs);
  host->add_output(host, &sum);
  return 0;
}

static int run(kiln_plugin_host* host, void* instance, const kiln_plugin_call* call) {
  (void)host;
  const float* x = call->inputs[0].data;
  const float offset = call->input_count > 1 ? *(const float*)call->inputs[1].data : 0;
  float *y = call->outputs[0].data, *sum = call->outputs[1].data;
  *sum = 0;
  for (int64_t i = 0; i < call->inputs[0].shape.dims[0] * call->inputs[0].strides[0]; ++i)
    *sum += y[i] = *(const float*)instance * x[i] + offset;
  return 0;
}

#define AFFINE(its_version, its_namespace)                                                                  \
  {                                                                                                         \
    .size = sizeof(kiln_plugin_type), .interface_version = KILN_PLUGIN_INTERFACE_VERSION, .name = "Affine", \
    .version = (its_version), .name_space = (its_namespace), .create = create, .destroy = free,             \
    .describe_outputs = describe_outputs, .run_cpu = run                                                    \
  }

const kiln_plugin_type* kiln_plugin_library(int32_t index) {
  static const kiln_plugin_type types[] = {AFFINE(NULL, NULL), AFFINE("2", "acme")};
  return index < 2 ? &types[index] : NULL;
}
