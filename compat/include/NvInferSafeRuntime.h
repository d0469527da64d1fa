// Code that is shared with safety-certified programs includes this. Their runtime is not provided.
#pragma once

#include "NvInferRuntimeCommon.h"
