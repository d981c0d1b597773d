#include "exporters/targets/targets.h"
const p2b_target p2b_onnxruntime = {"ONNX Runtime", ""};
