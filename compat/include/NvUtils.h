// Programs include this out of habit. Its helpers for the weights of recurrent layers are not provided.
#pragma once

#include "NvInfer.h"
