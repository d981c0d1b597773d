#include "exporters/targets/targets.h"
const p2b_target p2b_opencv = {"OpenCV", "", .skips_hazards = true};
