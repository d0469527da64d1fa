#include "classes.h"

namespace kiln::tensorrt::python {
namespace {

using Names = std::vector<const char*>;

// `list(capacity, names)` returns the whole count, or -1.
template <class List>
Names names_from(List list) {
  Names names(std::max(list(0, nullptr), 0));
  list(static_cast<int32_t>(names.size()), names.data());
  return names;
}

nb::tuple layers_and_roles(IRefitter& refitter,
                           int32_t (IRefitter::*list)(int32_t, const char**, WeightsRole*)) {
  Names layers((refitter.*list)(0, nullptr, nullptr));
  std::vector<WeightsRole> roles(layers.size());
  (refitter.*list)(std::ssize(layers), layers.data(), roles.data());
  return nb::make_tuple(to_python(layers), to_python(roles));
}

size_t count_of(const Dims& dims) {
  int64_t count = dims.nbDims < 0 ? 0 : 1;
  for (int32_t axis = 0; axis < dims.nbDims; ++axis) count *= std::max<int64_t>(dims.d[axis], 0);
  return count;
}

void bind_engine(nb::module_& module) {
  using Engine = ICudaEngine;
  Class<ISerializationConfig, Object>(module, "ISerializationConfig")
      .property("flags", ACCESSORS(ISerializationConfig, Flags))
      .method("set_flag(flag)", &ISerializationConfig::setFlag)
      .method("clear_flag(flag)", &ISerializationConfig::clearFlag)
      .method("get_flag(flag)", &ISerializationConfig::getFlag);
  Class<IRuntimeConfig, Object>(module, "IRuntimeConfig")
      .method("set_execution_context_allocation_strategy(strategy)",
              &IRuntimeConfig::setExecutionContextAllocationStrategy)
      .method("get_execution_context_allocation_strategy()",
              &IRuntimeConfig::getExecutionContextAllocationStrategy);
  Class<IEngineInspector, Object>(module, "EngineInspector")
      .method("_get_layer_information(layer_index, format)", &IEngineInspector::getLayerInformation);
  Class<Engine, Object>(module, "ICudaEngine")
      .property("name", &Engine::getName)
      .property("num_layers", &Engine::getNbLayers)
      .property("num_io_tensors", &Engine::getNbIOTensors)
      .property("_num_bindings", &Engine::getNbBindings)
      .property("num_optimization_profiles", &Engine::getNbOptimizationProfiles)
      .property("has_implicit_batch_dimension", &Engine::takes_batch_size)
      .property("_max_batch_size", &Engine::getMaxBatchSize)
      .property("refittable", &Engine::isRefittable)
      .property("engine_capability", &Engine::getEngineCapability)
      .property("hardware_compatibility_level", &Engine::getHardwareCompatibilityLevel)
      .property("profiling_verbosity", &Engine::getProfilingVerbosity)
      .property("tactic_sources", &Engine::getTacticSources)
      .property("num_aux_streams", &Engine::getNbAuxStreams)
      .property("device_memory_size", &Engine::getDeviceMemorySize)
      .property("device_memory_size_v2", &Engine::getDeviceMemorySizeV2)
      .property("streamable_weights_size", &Engine::getStreamableWeightsSize)
      .property("weight_streaming_scratch_memory_size", &Engine::getWeightStreamingScratchMemorySize)
      .property("minimum_weight_streaming_budget", &Engine::getMinimumWeightStreamingBudget)
      .property("weight_streaming_budget", ACCESSORS(Engine, WeightStreamingBudget))
      .property("weight_streaming_budget_v2", ACCESSORS(Engine, WeightStreamingBudgetV2))
      .method("serialize()", &Engine::serialize, Gil::released)
      .method("create_serialization_config()", &Engine::createSerializationConfig)
      .method("serialize_with_config(config)", &Engine::serializeWithConfig, Gil::released)
      .method("create_runtime_config()", &Engine::createRuntimeConfig)
      .method(
          "_create_context(strategy)",
          +[](Engine& engine, ExecutionContextAllocationStrategy strategy) {
            return engine.createExecutionContext(strategy);
          },
          Gil::released)
      .method("_create_inspector()", &Engine::createEngineInspector)
      .method("get_device_memory_size_for_profile(profile_index)", &Engine::getDeviceMemorySizeForProfile)
      .method("get_device_memory_size_for_profile_v2(profile_index)",
              &Engine::getDeviceMemorySizeForProfileV2)
      .method("get_weight_streaming_automatic_budget()", &Engine::getWeightStreamingAutomaticBudget)
      .method("get_tensor_name(index)", &Engine::getBindingName)
      .method("_get_binding_index(name)", &Engine::getBindingIndex)
      .method("get_tensor_mode(name)", &Engine::getTensorIOMode)
      .method("get_tensor_shape(name)", &Engine::getTensorShape)
      .method("_get_held_dtype(name)", &Engine::getTensorDataType)
      .method("get_tensor_location(name)", &Engine::getTensorLocation)
      .method("is_shape_inference_io(name)", &Engine::isShapeInferenceIO)
      .method("is_debug_tensor(name)", &Engine::isDebugTensor)
      .method("get_aliased_input_tensor(name)", &Engine::getAliasedInputTensor)
      .method("get_tensor_format(name, profile_index=0)", &Engine::getTensorFormat)
      .method("get_tensor_format_desc(name, profile_index=0)", &Engine::getTensorFormatDesc)
      .method("get_tensor_vectorized_dim(name, profile_index=0)", &Engine::getTensorVectorizedDim)
      .method("get_tensor_components_per_element(name, profile_index=0)",
              &Engine::getTensorComponentsPerElement)
      .method("get_tensor_bytes_per_component(name, profile_index=0)", &Engine::getTensorBytesPerComponent)
      .method("_hold_integers_in_32_bits()", &Engine::hold_integers_in_32_bits)
      .method(
          "get_tensor_profile_shape(name, profile_index)",
          +[](Engine& engine, const char* name, int32_t profile) {
            std::vector<Dims> range;
            for (int32_t which = 0; which < EnumMax<OptProfileSelector>(); ++which)
              range.push_back(engine.getProfileShape(name, profile, static_cast<OptProfileSelector>(which)));
            return range;
          })
      .method(
          "get_tensor_profile_values(profile_index, name)",
          +[](Engine& engine, int32_t profile, const char* name) {
            std::vector<std::vector<int64_t>> range;
            for (int32_t which = 0; which < EnumMax<OptProfileSelector>(); ++which) {
              if (const int64_t* values =
                      engine.getProfileTensorValuesV2(name, profile, static_cast<OptProfileSelector>(which)))
                range.emplace_back(values, values + count_of(engine.getTensorShape(name)));
            }
            return range;
          });
}

void bind_context(nb::module_& module) {
  using Context = IExecutionContext;
  using Addresses = const std::vector<void*>&;
  using Integers = std::vector<int32_t>;
  Class<Context, Object>(module, "IExecutionContext")
      .property(
          "engine", +[](Context& context) { return &context.getEngine(); })
      .property("name", ACCESSORS(Context, Name))
      .property("debug_sync", ACCESSORS(Context, DebugSync))
      .property("profiler", ACCESSORS(Context, Profiler))
      .property("temporary_allocator", ACCESSORS(Context, TemporaryStorageAllocator))
      .property("enqueue_emits_profile", ACCESSORS(Context, EnqueueEmitsProfile))
      .property("persistent_cache_limit", ACCESSORS(Context, PersistentCacheLimit))
      .property("nvtx_verbosity", ACCESSORS(Context, NvtxVerbosity))
      .property("active_optimization_profile", ACCESSORS(Context, OptimizationProfile))
      .property("all_binding_shapes_specified", &Context::allInputDimensionsSpecified)
      .property("all_shape_inputs_specified", &Context::allInputShapesSpecified)
      .method("set_optimization_profile_async(profile_index, stream_handle)",
              &Context::setOptimizationProfileAsync)
      .method("set_input_shape(name, shape)", &Context::setInputShape)
      .method("get_tensor_shape(name)", &Context::getTensorShape)
      .method("get_tensor_strides(name)", &Context::getTensorStrides)
      .method("get_max_output_size(name)", &Context::getMaxOutputSize)
      .method("_set_tensor_address(name, memory)", &Context::setTensorAddress)
      .method("get_tensor_address(name)", &Context::getTensorAddress)
      .method("set_output_allocator(name, output_allocator)", &Context::setOutputAllocator)
      .method("get_output_allocator(name)", &Context::getOutputAllocator)
      .method("set_input_consumed_event(event)", &Context::setInputConsumedEvent)
      .method("get_input_consumed_event()", &Context::getInputConsumedEvent)
      .method("_set_block(memory)", &Context::setDeviceMemory)
      .method("set_device_memory(memory, size)", &Context::setDeviceMemoryV2)
      .method("update_device_memory_size_for_shapes()", &Context::updateDeviceMemorySizeForShapes,
              Gil::released)
      .method("set_all_tensors_debug_state(flag)", &Context::setAllTensorsDebugState)
      .method("set_tensor_debug_state(name, flag)", &Context::setTensorDebugState)
      .method("get_debug_state(name)", &Context::getDebugState)
      .method("report_to_profiler()", &Context::reportToProfiler, Gil::released)
      .method("execute_async_v3(stream_handle)", &Context::enqueueV3, Gil::released)
      .method(
          "infer_shapes()",
          +[](Context& context) { return names_from(std::bind_front(&Context::inferShapes, &context)); })
      .method(
          "set_shape_input(binding, shape)",
          +[](Context& context, int32_t binding, const Integers& values) {
            if (values.size() != count_of(context.getEngine().getBindingDimensions(binding)))
              return context.reporter().fail("The binding " + std::to_string(binding) + " does not hold " +
                                             std::to_string(values.size()) + " values.");
            return context.setInputShapeBinding(binding, values.data());
          })
      .method(
          "get_shape(binding)",
          +[](Context& context, int32_t binding) {
            Integers values(count_of(context.getEngine().getBindingDimensions(binding)));
            return context.getShapeBinding(binding, values.data()) ? values : Integers();
          })
      .method(
          "_execute_v2(bindings)",
          +[](Context& context, Addresses bindings) { return context.executeV2(bindings.data()); },
          Gil::released)
      .method(
          "_execute(batch, bindings)",
          +[](Context& context, int32_t batch, Addresses bindings) {
            return context.execute(batch, bindings.data());
          },
          Gil::released)
      .method(
          "_enqueue_v2(bindings, stream, event)",
          +[](Context& context, Addresses bindings, cudaStream_t stream, cudaEvent_t event) {
            return context.enqueueV2(bindings.data(), stream, &event);
          },
          Gil::released)
      .method(
          "_enqueue(batch, bindings, stream, event)",
          +[](Context& context, int32_t batch, Addresses bindings, cudaStream_t stream, cudaEvent_t event) {
            return context.enqueue(batch, bindings.data(), stream, &event);
          },
          Gil::released);
}

void bind_refitter(nb::module_& module) {
  Class<IRefitter, Object>(module, "Refitter")
      .constructor(
          "_create(engine, logger)",
          +[](ICudaEngine& engine, ILogger& logger) { return createInferRefitter(engine, logger); })
      .property("weights_validation", ACCESSORS(IRefitter, WeightsValidation))
      .property("max_threads", ACCESSORS(IRefitter, MaxThreads))
      .method("set_weights(layer_name, role, weights)", &IRefitter::setWeights)
      .method("set_named_weights(name, weights, location=TensorLocation.HOST)", &IRefitter::setNamedWeights)
      .method("unset_named_weights(weights_name)", &IRefitter::unsetNamedWeights)
      .method("get_named_weights(weights_name)", &IRefitter::getNamedWeights)
      .method("get_weights_location(weights_name)", &IRefitter::getWeightsLocation)
      .method("get_weights_prototype(weights_name)", &IRefitter::getWeightsPrototype)
      .method("_refit()", &IRefitter::refitCudaEngine, Gil::released)
      .method(
          "get_all_weights()",
          +[](IRefitter& refitter) {
            return names_from(std::bind_front(&IRefitter::getAllWeights, &refitter));
          })
      .method(
          "get_missing_weights()",
          +[](IRefitter& refitter) {
            return names_from(std::bind_front(&IRefitter::getMissingWeights, &refitter));
          })
      .method(
          "get_all()", +[](IRefitter& refitter) { return layers_and_roles(refitter, &IRefitter::getAll); })
      .method(
          "get_missing()",
          +[](IRefitter& refitter) { return layers_and_roles(refitter, &IRefitter::getMissing); });
}

}  // namespace

void bind_runtime(nb::module_& module) {
  bind_engine(module);
  bind_context(module);
  bind_refitter(module);
  Class<IRuntime, Object>(module, "Runtime")
      .constructor(
          "_create(logger)", +[](ILogger& logger) { return createInferRuntime(logger); })
      .property("DLA_core", ACCESSORS(IRuntime, DLACore))
      .property("num_DLA_cores", &IRuntime::getNbDLACores)
      .property("max_threads", ACCESSORS(IRuntime, MaxThreads))
      .property("engine_host_code_allowed", ACCESSORS(IRuntime, EngineHostCodeAllowed))
      .property("temporary_directory", ACCESSORS(IRuntime, TemporaryDirectory))
      .property("tempfile_control_flags", ACCESSORS(IRuntime, TempfileControlFlags))
      .method("_set_gpu_allocator(allocator)", &IRuntime::setGpuAllocator)
      .method("load_runtime(path)", &IRuntime::loadRuntime)
      .method(
          "_deserialize(serialized_engine, generation)",
          +[](IRuntime& runtime, const Buffer& content, int32_t generation) {
            runtime.generation = generation;
            return runtime.deserializeCudaEngine(content.data, content.size);
          },
          Gil::released);
}

}  // namespace kiln::tensorrt::python
