// TensorRT's API, and the differences between its versions.
#pragma once

#include "common.h"

#include <NvInfer.h>

// TensorRT-RTX counts its versions from 1, and has the API of TensorRT 11.
#if defined(TRT_MAJOR_RTX)
#define RLDB_TRT_RTX 1
#define RLDB_TRT_API 11
#else
#define RLDB_TRT_RTX 0
#ifndef RLDB_TRT_API
#define RLDB_TRT_API NV_TENSORRT_MAJOR
#endif
#if NV_TENSORRT_MAJOR < 8 || (NV_TENSORRT_MAJOR == 8 && NV_TENSORRT_MINOR < 5)
#error "the plugin needs TensorRT 8.5 or later, which comes with JetPack 5.1"
#endif
#endif

// From 11 on, a precision must be written in the graph.
#define RLDB_TRT_HAS_PRECISION_FLAGS (RLDB_TRT_API < 11)
