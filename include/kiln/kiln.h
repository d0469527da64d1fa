/* This is the part of Kiln's C interface that builds engines, and needs libkiln. It includes runtime.h, whose
 * rules hold. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <kiln/runtime.h>

#ifdef __cplusplus
#define KILN_INT32 : int32_t
extern "C" {
#else
#define KILN_INT32
#endif

/* ---- Importing ----
 * A network is what an engine is built from: an imported model, or layers added one by one. One thread at a
 * time may use it. Callbacks run on the calling thread, and their strings last until they return. */

typedef struct kiln_network kiln_network;

typedef enum kiln_severity KILN_INT32 { KILN_WARNING = 0, KILN_INFO = 1, KILN_VERBOSE = 2 } kiln_severity;

typedef void (*kiln_log_callback)(void* user, kiln_severity severity, const char* message);

typedef struct kiln_input_shapes {
  /* Null or empty stands for the only input. A shell pattern, such as "past.*", stands for each input that it
   * matches and that is not named exactly. */
  const char* name;
  kiln_shape_range shapes;
} kiln_input_shapes;

typedef struct kiln_profile {
  const kiln_input_shapes* inputs;
  size_t input_count;
} kiln_profile;

/* Describes an array on the host. */
typedef struct kiln_array {
  kiln_dtype dtype;
  kiln_shape shape;
  const void* data;
  size_t bytes;
} kiln_array;

/* Gives the values of a small input that determines sizes or axes in an ONNX model. The arrays are converted
 * to the input's type, and an integer that differs between them cannot be negative. A run that gives
 * other values fails, if the engine relies on them. */
typedef struct kiln_input_values {
  const char* name;
  kiln_array min, typical, max;
} kiln_input_values;

/* Gives the range of each size whose name matches a shell pattern. That is the name of an input's axis, or of
 * a layer that takes a size from the inputs' values. Of several that match, the last holds. */
typedef struct kiln_dim_range {
  const char* name;
  int64_t min, typical, max;
} kiln_dim_range;

typedef struct kiln_import_options {
  size_t size;
  /* These give the shapes of dynamic inputs. A dynamic leading dim that none of them covers is 1. They also
   * override the sizes in a Caffe, Darknet or UFF file, and make an optional input one of the engine's. */
  const kiln_input_shapes* inputs;
  size_t input_count;
  const char* weights;    /* This is the path of a Caffe or Darknet definition's weights. */
  const char* mean;       /* This is the path of a Caffe mean image, to be subtracted from the first input. */
  int32_t random_weights; /* If nonzero, a definition gets random weights, for timing. */
  int32_t uff_nchw;       /* If nonzero, a UFF model's image inputs have their channels on axis 1. */
  kiln_log_callback log;
  void* user;
  const kiln_input_values* values;
  size_t value_count;
  /* These give an engine several profiles. They all name the same inputs, and `inputs` may give the shapes of
   * the others. */
  const kiln_profile* profiles;
  size_t profile_count;
  /* These are the names of the tensors to compute, in place of the model's own outputs. */
  const char* const* outputs;
  size_t output_count;
  /* This is the content of the weights' file, in place of the path `weights`. */
  const void* weights_data;
  size_t weights_bytes;
  /* These give the sizes of the axes that `inputs` and `profiles` leave open, and bound sizes from values. */
  const kiln_dim_range* dims;
  size_t dim_count;
} kiln_import_options;

/* Reads an ONNX model, a Caffe prototxt, a Darknet cfg or a UFF model, told apart by content. The network has
 * its own copy of every file, so they may be changed or deleted afterwards. */
KILN_API kiln_status kiln_network_import(const char* path, const kiln_import_options* options,
                                         kiln_network** network, kiln_error** error);
/* `folder` holds the model's external data files. If it is null, a model that has any is refused. */
KILN_API kiln_status kiln_network_import_memory(const void* data, size_t bytes, const char* folder,
                                                const kiln_import_options* options, kiln_network** network,
                                                kiln_error** error);
KILN_API void kiln_network_free(kiln_network* network);

/* The callback receives each input as a model file declares it, with -1 for a dynamic dim and a null shape
 * for an unknown rank. */
typedef void (*kiln_input_callback)(void* user, const char* name, kiln_dtype dtype, const kiln_shape* shape);
KILN_API kiln_status kiln_model_list_inputs(const char* path, const kiln_import_options* options,
                                            kiln_input_callback callback, void* user, kiln_error** error);

/* Lists the optional inputs, which are those that an ONNX model has an initializer for. Each is a constant,
 * and no input of the engine or of the list above, unless the import options give it a shape or values. */
KILN_API kiln_status kiln_model_list_optional_inputs(const char* path, kiln_input_callback callback,
                                                     void* user, kiln_error** error);

/* The callback receives the path of each external data file that a model names and that exists in `folder`.
 * The files are not read. */
typedef void (*kiln_path_callback)(void* user, const char* path);
KILN_API kiln_status kiln_model_list_side_files(const void* data, size_t bytes, const char* folder,
                                                kiln_path_callback callback, void* user, kiln_error** error);

/* These list each input or output of a network, with -1 for a dim that varies. */
KILN_API kiln_status kiln_network_list_inputs(const kiln_network* network, kiln_input_callback callback,
                                              void* user, kiln_error** error);
KILN_API kiln_status kiln_network_list_outputs(const kiln_network* network, kiln_input_callback callback,
                                               void* user, kiln_error** error);

/* The callback receives each optional input of the network's model that the import fixed at its default. */
typedef void (*kiln_name_callback)(void* user, const char* name);
KILN_API kiln_status kiln_network_list_fixed_inputs(const kiln_network* network, kiln_name_callback callback,
                                                    void* user, kiln_error** error);

typedef enum kiln_image_fit KILN_INT32 {
  KILN_FIT_AUTO = 0, /* Caffe models stretch, and the others letterbox. */
  KILN_FIT_STRETCH = 1,
  KILN_FIT_CROP = 2,
  KILN_FIT_LETTERBOX = 3
} kiln_image_fit;

/* Selects what the numbers of an ONNX model's candidate box mean. */
typedef enum kiln_detector_head KILN_INT32 {
  KILN_HEAD_AUTO = 0,   /* The output's shape decides. */
  KILN_HEAD_YOLOV5 = 1, /* A box has a centre, a size, an objectness and class scores. */
  KILN_HEAD_YOLOV8 = 2  /* A box has no objectness. */
} kiln_detector_head;

typedef struct kiln_detector_options {
  size_t size;
  float min_score; /* A box's score must exceed it. The default is 0.25. */
  /* NMS drops the worse of two boxes of a class whose IoU exceeds this. The default is 0.45. */
  float max_overlap;
  int64_t max_boxes; /* This limits the boxes of each image. The default is 100. */
  int64_t batch; /* It applies unless an ONNX model or the import options fix the batch. The default is 1. */
  kiln_detector_head head;
  kiln_image_fit fit;
  int32_t bgr; /* If nonzero, the model takes blue first, as a Caffe model always does. */
  /* Each points to three numbers, in the order of the model's channels. The model gets (pixel - mean) *
   * scale. docs/detect.md gives the defaults. */
  const float* mean;
  const float* scale;
} kiln_detector_options;

/* Reads a Darknet detector, a Caffe SSD or an ONNX YOLO, and adds all that leads from pixels to final boxes.
 * Inputs:  "pixels", u8 [batch, rows, columns, 3]: RGB, each image at the top left of its slot.
 *          "sizes", i32 [batch, 2]: each image's height and width.
 * Outputs: "boxes", f32 [batch, max_boxes, 4]: left, top, right and bottom, in the image's pixels.
 *          "scores", f32 [batch, max_boxes]: in falling order.
 *          "classes", i32 [batch, max_boxes]: -1 after an image's last box. */
KILN_API kiln_status kiln_network_import_detector(const char* path, const kiln_detector_options* detector,
                                                  const kiln_import_options* options, kiln_network** network,
                                                  kiln_error** error);

/* ---- Building ---- */

/* A precision is a permission: where there is no faster path for it, the build warns and keeps a wider
 * one. */
typedef enum kiln_precision KILN_INT32 {
  KILN_PRECISION_FP32 = 0,
  KILN_PRECISION_TF32 = 1,
  KILN_PRECISION_FP16 = 2,
  KILN_PRECISION_BF16 = 3,
  KILN_PRECISION_INT8 = 4, /* It always quantizes, so it needs samples or a calibration cache. */
  KILN_PRECISION_FP8 = 5,
  KILN_PRECISION_BEST = 6 /* It takes the fastest mix of precisions that is found within `max_error`. */
} kiln_precision;

/* Selects how the range of a quantized tensor is chosen. */
typedef enum kiln_calibration_method KILN_INT32 {
  KILN_CALIBRATION_AUTO = 0, /* It fits each range, and may keep a few sensitive layers in floats. */
  KILN_CALIBRATION_ENTROPY = 1,
  KILN_CALIBRATION_MINMAX = 2,
  KILN_CALIBRATION_PERCENTILE = 3,
  KILN_CALIBRATION_MSE = 4
} kiln_calibration_method;

typedef struct kiln_layer_precision {
  const char* pattern; /* This is a layer's name, or a shell pattern such as "head/conv*". */
  kiln_precision precision;
} kiln_layer_precision;

/* Names an input, and the output that a context keeps as its value for the next run (docs/generation.md).
 * Each star of `input` matches any text, which replaces the corresponding star of `output`. If both are null
 * or empty, the pair is each past_key_values.NAME that has a present.NAME. */
typedef struct kiln_state_pair {
  const char* input;
  const char* output;
} kiln_state_pair;

/* Gives the type and format in which the caller holds an input or an output. */
typedef struct kiln_tensor_format {
  /* Null or empty stands for all: the type then goes to the float ones, and the format to those that have its
   * axes. */
  const char* name;
  int32_t sets_dtype; /* If it is 0, the tensor keeps the model's type. */
  kiln_dtype dtype;
  kiln_format format;
  /* It applies to a float tensor held as i8. By default, it comes from the calibration cache or the
   * samples. */
  float scale;
} kiln_tensor_format;

/* Stores one input's array for a sample, which may hold any number of items along its first axis. The data
 * must last until the next call. Each sample is asked for several times, and must be the same each time.
 * Returning 0 cancels the build. */
typedef int (*kiln_sample_callback)(void* user, int64_t sample, const kiln_tensor_info* input,
                                    kiln_array* array);

/* Returning 0 cancels the build. */
typedef int (*kiln_progress_callback)(void* user, const char* phase, int64_t done, int64_t total);

/* Receives the content of a cache, which lasts until it returns. */
typedef void (*kiln_cache_callback)(void* user, const void* data, size_t bytes);

#define KILN_NO_WORKSPACE (-1)
#define KILN_NO_REWRITES (-1)

typedef struct kiln_build_options {
  size_t size;
  /* The device is "cpu", "cuda" or "cuda:N". By default, or with "auto", it is the first GPU if it is usable,
   * else the CPU. */
  const char* device;
  /* This names a GPU architecture such as "sm_90a", to build for without a GPU. */
  const char* target;
  kiln_precision precision;
  /* If nonzero, the engine is kept in the cache folder, and an equal build returns it. */
  int32_t cache_engine;
  /* The default is KILN_CACHE_DIR, else "kiln" in the user's cache folder. An empty string keeps no cache. */
  const char* cache_folder;
  /* This is the most scratch memory that one step may use, in bytes, or KILN_NO_WORKSPACE. The default is 1
   * GiB. */
  int64_t workspace_limit;
  /* A CPU engine is tuned for this many threads. The default is the same as for a context. */
  int64_t threads;
  kiln_log_callback log;
  kiln_progress_callback progress;
  void* user;
  /* The samples are typical inputs. They calibrate int8 and fp8, measure errors, and show which tensors
   * overflow fp16. */
  kiln_sample_callback sample;
  int64_t sample_count;
  kiln_calibration_method calibration_method;
  /* These are paths of TensorRT calibration caches: one to take the scales from, and one to write from the
   * samples. A build refuses to write to any file that it reads, apart from adding to its `timing_cache`. */
  const char* calibration_cache;
  const char* save_calibration_cache;
  /* This bounds the relative L2 error of an output, as far as held-out samples show. The default is 0.05 for
   * best, and none for int8 and fp8. */
  double max_error;
  /* These override `precision` for some layers. Where several patterns match, the last one wins. */
  const kiln_layer_precision* layer_precisions;
  size_t layer_precision_count;
  /* This lists families of kernels, separated by commas: "-wgmma,-winograd" forbids those, and "mma,stem"
   * allows those alone. General families remain as a last resort. By default all are allowed, but for those
   * that call NVIDIA's libraries, which "+cublaslt,+cudnn" adds. */
  const char* tactics;
  /* If nonzero, the engine also holds its model, scales and choices of kernels, for kiln_refit. */
  int32_t refittable;
  /* Where several entries name one tensor, the last one wins. Samples keep the model's types and order. */
  const kiln_tensor_format* input_formats;
  size_t input_format_count;
  const kiln_tensor_format* output_formats;
  size_t output_format_count;
  /* This is the path of a file of timings, made if it is missing. The build takes those in it, and adds the
   * rest. */
  const char* timing_cache;
  /* If nonzero, the engine also holds its model, options and scales, and is built again for a device that it
   * does not suit: see kiln_engine_adapt. It is refittable too. The network must be an imported one. */
  int32_t portable;
  /* If nonzero, the engine records that axis 0 of every input and output is a batch, which TensorRT's
   * interface is to hide (docs/tensorrt.md). Nothing else changes. */
  int32_t implicit_batch;
  /* If nonzero, the samples or the calibration cache stand for no real data, so the engine is marked as good
   * for timing only. */
  int64_t made_up_scales;
  /* This folder, which is made if it is missing, receives the graph as text after each pass. */
  const char* dump_ir;
  /* Optional passes stop after this many rewrites, or make none with KILN_NO_REWRITES. By default there is no
   * limit. */
  int64_t pass_limit;
  /* This is the content of a calibration cache, in place of the path `calibration_cache`. */
  const void* calibration_cache_data;
  size_t calibration_cache_bytes;
  /* It receives what `save_calibration_cache` would hold. */
  kiln_cache_callback on_calibration_cache;
  /* This is the content of a timing cache, in place of the path `timing_cache`. It may be empty. After a
   * build that succeeded, the callback receives that content with the build's timings added. */
  const void* timing_cache_data;
  size_t timing_cache_bytes;
  kiln_cache_callback on_timing_cache;
  /* These inputs and outputs become the engine's states. Samples still give such an input. */
  const kiln_state_pair* states;
  size_t state_count;
  /* With "int8", "fp8" or "int4", the constant matrices of products are stored that narrowly, in blocks.
   * Layers that `layer_precisions` names keep theirs. `precision` must be a float type of 16 bits or more. */
  const char* weight_precision;
  /* If nonzero, the two smaller of every four weights become zero, which changes the results
   * (docs/sparsity.md). Weights that already have that pattern need no option. */
  int64_t prune_weights;
  /* If nonzero, an encoder computes only the tokens that its padding mask leaves. The others' results are
   * zeros (docs/transformers.md). */
  int64_t skip_padding;
} kiln_build_options;

KILN_API kiln_status kiln_build(const kiln_network* network, const kiln_build_options* options,
                                kiln_engine** engine, kiln_error** error);

/* Gives an engine for the device that kiln_build would take. A portable engine that does not run there is
 * built again, once for each cache folder; any other is given as it is. Only `device`, `threads`,
 * `cache_folder`, `log`, `progress` and `user` are read from the options. In libkiln, kiln_context_create
 * does this by itself, without messages. */
KILN_API kiln_status kiln_engine_adapt(const kiln_engine* engine, const kiln_build_options* options,
                                       kiln_engine** adapted, kiln_error** error);

/* Receives a layer's name, the type that its result is stored as ("f16"), and that result's relative L2
 * error. */
typedef void (*kiln_layer_error_callback)(void* user, const char* layer, const char* stored_as, double error);
/* Builds and runs the engine, and compares each layer in order, then each output, with the FP32 reference.
 * Without inputs, it takes calibration samples, or else random numbers. `callback` gets the options' `user`.
 */
KILN_API kiln_status kiln_verify(const kiln_network* network, const kiln_build_options* options,
                                 const kiln_array* inputs, size_t input_count,
                                 kiln_layer_error_callback callback, kiln_error** error);

/* ---- Refitting ----
 * A refit gives a new engine with other weights. It keeps the old one's kernels and calibration, times
 * nothing and needs no GPU, though a GPU engine needs NVRTC. The new engine is refittable too. */

/* Lists the model's weights that a refit can name. An engine that is not refittable has none, nor has one
 * whose network was defined layer by layer: that is refitted from another network. */
KILN_API kiln_status kiln_engine_list_weights(const kiln_engine* engine, kiln_input_callback callback,
                                              void* user, kiln_error** error);

typedef struct kiln_named_array {
  const char* name;
  kiln_array array;
} kiln_named_array;

typedef struct kiln_refit_options {
  size_t size;
  /* These are the weights to replace. Each has its old shape, and a float array is converted to the old float
   * type. */
  const kiln_named_array* arrays;
  size_t array_count;
  /* These are the paths of a new model, which is imported as the old one was, and of new Caffe or Darknet
   * weights. */
  const char* model;
  const char* weights;
  /* A network may be given in place of those two paths. A new model or network must have the old one's
   * inputs, outputs and weights' shapes. */
  const kiln_network* network;
  const char* cache_folder; /* It has the same meaning as for a build. */
  kiln_log_callback log;
  void* user;
  /* This is the content of a new model that has no external data files, in place of the path `model`. */
  const void* model_data;
  size_t model_bytes;
} kiln_refit_options;

KILN_API kiln_status kiln_refit(const kiln_engine* engine, const kiln_refit_options* options,
                                kiln_engine** refitted, kiln_error** error);

/* Examines the driver, the GPUs and NVIDIA's libraries, each in a process of its own, and tells what is
 * wrong, as docs/doctor.md lists it. The text lasts until this thread's next call. */
KILN_API kiln_status kiln_diagnose(const char** json, kiln_error** error);

/* ---- Defining a network layer by layer ----
 * Images are [N, C, ...] with one to three spatial axes. A negative axis counts from the end. A call that
 * fails leaves the network usable. An imported network takes no more layers. */

/* Identifies a tensor of one network. It needs no freeing. */
typedef uint64_t kiln_tensor;
#define KILN_NO_TENSOR ((kiln_tensor)0) /* It stands for an absent bias or scale. */

KILN_API kiln_status kiln_network_create(kiln_network** network, kiln_error** error);
/* Names the layers added from now on, for messages and descriptions. */
KILN_API kiln_status kiln_network_set_layer_name(kiln_network* network, const char* name, kiln_error** error);
/* The name that it stores is empty. */
KILN_API kiln_status kiln_network_tensor_info(const kiln_network* network, kiln_tensor tensor,
                                              kiln_tensor_info* info, kiln_error** error);

/* If `typical` and `max` have rank 0, the shape is static, and `min` gives it. */
KILN_API kiln_status kiln_add_input(kiln_network* network, const char* name, kiln_dtype dtype,
                                    const kiln_shape_range* shapes, kiln_tensor* result, kiln_error** error);
/* Adds an input with a range for each of the engine's profiles, or one for all of them. `axis_names` is null,
 * or has an entry for each axis, which may be null. Axes with the same name and ranges have one size. */
KILN_API kiln_status kiln_add_dynamic_input(kiln_network* network, const char* name, kiln_dtype dtype,
                                            const kiln_shape_range* profiles, size_t profile_count,
                                            const char* const* axis_names, kiln_tensor* result,
                                            kiln_error** error);
KILN_API kiln_status kiln_add_constant(kiln_network* network, kiln_dtype dtype, const kiln_shape* shape,
                                       const void* data, size_t bytes, kiln_tensor* result,
                                       kiln_error** error);
KILN_API kiln_status kiln_add_output(kiln_network* network, const char* name, kiln_tensor x,
                                     kiln_error** error);

/* Each array has an entry per spatial axis. A stride or dilation of 0 stands for 1. */
typedef struct kiln_window {
  size_t size;
  int64_t strides[3], dilations[3], pads_before[3], pads_after[3];
} kiln_window;

/* Weights are [K, C / groups, window...], and the bias [K]. */
KILN_API kiln_status kiln_add_convolution(kiln_network* network, kiln_tensor x, kiln_tensor weights,
                                          kiln_tensor bias, const kiln_window* window, int64_t groups,
                                          kiln_tensor* result, kiln_error** error);
/* Weights are [C, K / groups, window...]. The pads crop the result. */
KILN_API kiln_status kiln_add_transposed_convolution(kiln_network* network, kiln_tensor x,
                                                     kiln_tensor weights, kiln_tensor bias,
                                                     const kiln_window* window, int64_t groups,
                                                     kiln_tensor* result, kiln_error** error);

typedef enum kiln_pooling KILN_INT32 {
  KILN_POOL_MAX = 0,
  KILN_POOL_AVERAGE = 1,          /* Only the taps inside the image count. */
  KILN_POOL_AVERAGE_WITH_PADS = 2 /* The pads count as zeros. */
} kiln_pooling;

/* `extent` is the window's size on each spatial axis. */
KILN_API kiln_status kiln_add_pooling(kiln_network* network, kiln_pooling kind, kiln_tensor x,
                                      const kiln_shape* extent, const kiln_window* window,
                                      kiln_tensor* result, kiln_error** error);

typedef enum kiln_resampling KILN_INT32 {
  KILN_RESIZE_NEAREST = 0,
  KILN_RESIZE_LINEAR = 1,
  KILN_RESIZE_CUBIC = 2
} kiln_resampling;

/* Resamples to the spatial `sizes`, as PyTorch's interpolate does without align_corners. */
KILN_API kiln_status kiln_add_resize(kiln_network* network, kiln_resampling kind, kiln_tensor x,
                                     const kiln_shape* sizes, kiln_tensor* result, kiln_error** error);

/* Computes x [..., K] times weights [N, K], plus the bias [N]. */
KILN_API kiln_status kiln_add_fully_connected(kiln_network* network, kiln_tensor x, kiln_tensor weights,
                                              kiln_tensor bias, kiln_tensor* result, kiln_error** error);
/* Implements NumPy's matmul. */
KILN_API kiln_status kiln_add_matmul(kiln_network* network, kiln_tensor a, kiln_tensor b, kiln_tensor* result,
                                     kiln_error** error);

/* Computes (x - mean) / sqrt(variance + epsilon) * scale + bias, with each parameter per channel. */
KILN_API kiln_status kiln_add_batch_norm(kiln_network* network, kiln_tensor x, kiln_tensor scale,
                                         kiln_tensor bias, kiln_tensor mean, kiln_tensor variance,
                                         double epsilon, kiln_tensor* result, kiln_error** error);
/* Normalizes over the axes from `first_axis` on. */
KILN_API kiln_status kiln_add_layer_norm(kiln_network* network, kiln_tensor x, int64_t first_axis,
                                         kiln_tensor scale, kiln_tensor bias, double epsilon,
                                         kiln_tensor* result, kiln_error** error);

typedef enum kiln_unary KILN_INT32 {
  KILN_RELU = 0,
  KILN_SIGMOID = 1,
  KILN_TANH = 2,
  KILN_SILU = 3,
  KILN_GELU = 4,
  KILN_HARD_SWISH = 5,
  KILN_MISH = 6,
  KILN_SOFTPLUS = 7,
  KILN_NEG = 8,
  KILN_ABS = 9,
  KILN_SQRT = 10,
  KILN_EXP = 11,
  KILN_LOG = 12
} kiln_unary;

typedef enum kiln_binary KILN_INT32 {
  KILN_ADD = 0,
  KILN_SUB = 1,
  KILN_MUL = 2,
  KILN_DIV = 3,
  KILN_POW = 4,
  KILN_MIN = 5,
  KILN_MAX = 6,
  KILN_PRELU = 7 /* It gives a where a is positive, else a * b. With a scalar b, that is a leaky ReLU. */
} kiln_binary;

KILN_API kiln_status kiln_add_unary(kiln_network* network, kiln_unary function, kiln_tensor x,
                                    kiln_tensor* result, kiln_error** error);
/* The operands have one type, and broadcast as in NumPy. */
KILN_API kiln_status kiln_add_binary(kiln_network* network, kiln_binary function, kiln_tensor a,
                                     kiln_tensor b, kiln_tensor* result, kiln_error** error);
KILN_API kiln_status kiln_add_cast(kiln_network* network, kiln_tensor x, kiln_dtype dtype,
                                   kiln_tensor* result, kiln_error** error);

typedef enum kiln_reduction KILN_INT32 {
  KILN_REDUCE_SUM = 0,
  KILN_REDUCE_MEAN = 1,
  KILN_REDUCE_PRODUCT = 2,
  KILN_REDUCE_MAX = 3,
  KILN_REDUCE_MIN = 4,
  KILN_REDUCE_ARG_MAX = 5, /* These two take one axis, and give i64. */
  KILN_REDUCE_ARG_MIN = 6
} kiln_reduction;

/* With `keep_axes` nonzero, the reduced axes stay, with size 1. */
KILN_API kiln_status kiln_add_reduce(kiln_network* network, kiln_reduction kind, kiln_tensor x,
                                     const kiln_shape* axes, int keep_axes, kiln_tensor* result,
                                     kiln_error** error);
KILN_API kiln_status kiln_add_softmax(kiln_network* network, kiln_tensor x, int64_t axis, kiln_tensor* result,
                                      kiln_error** error);

/* One size may be -1 to take the rest, and a 0 keeps x's size on that axis. */
KILN_API kiln_status kiln_add_reshape(kiln_network* network, kiln_tensor x, const kiln_shape* shape,
                                      kiln_tensor* result, kiln_error** error);
/* Axis i of the result is axis order->dims[i] of x. */
KILN_API kiln_status kiln_add_transpose(kiln_network* network, kiln_tensor x, const kiln_shape* order,
                                        kiln_tensor* result, kiln_error** error);
/* Implements Python's x[start:end:step] along one axis. */
KILN_API kiln_status kiln_add_slice(kiln_network* network, kiln_tensor x, int64_t axis, int64_t start,
                                    int64_t end, int64_t step, kiln_tensor* result, kiln_error** error);
KILN_API kiln_status kiln_add_concat(kiln_network* network, const kiln_tensor* parts, size_t count,
                                     int64_t axis, kiln_tensor* result, kiln_error** error);
/* Extends each axis with `value`. A negative amount crops. */
KILN_API kiln_status kiln_add_pad(kiln_network* network, kiln_tensor x, const kiln_shape* before,
                                  const kiln_shape* after, double value, kiln_tensor* result,
                                  kiln_error** error);
/* Implements NumPy's take. */
KILN_API kiln_status kiln_add_gather(kiln_network* network, kiln_tensor x, kiln_tensor indices, int64_t axis,
                                     kiln_tensor* result, kiln_error** error);

#ifdef __cplusplus
}
#endif
#undef KILN_INT32

#endif
