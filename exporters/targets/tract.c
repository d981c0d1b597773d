#include "exporters/targets/targets.h"
const p2b_target p2b_tract = {"tract", "", .skips_hazards = true};
