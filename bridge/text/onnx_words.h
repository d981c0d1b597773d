/* Private to from_onnx.c and to_onnx.c. */
#ifndef P2B_ONNX_WORDS_H
#define P2B_ONNX_WORDS_H

#include "bridge/formats/onnx/read_tensor.h"
#include "bridge/text/forms.h"

#define P2B_SEQUENCE_WORD "Sequence."
#define P2B_OPTIONAL_WORD "Optional."
#define P2B_ATTRIBUTE(kind) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##kind

#endif
