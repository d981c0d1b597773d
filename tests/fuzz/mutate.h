/* Mutations that keep an input well-formed, so that they get past its parser and reach the rules. */
#ifndef FUZZ_MUTATE_H
#define FUZZ_MUTATE_H

#include "tests/fuzz/support.h"

/* The input without its first byte, which chooses the command. */
typedef struct {
    char *at;
    size_t size, capacity;
    slice donor; /* another input, or the same one, to take parts from */
    uint64_t random;
} mutation;

/* Each target that links these defines it. Returns false to leave the turn to libFuzzer's own mutations. */
bool mutate(mutation *m);

size_t pick(mutation *m, size_t count);
/* Mostly small ones, and the edges of the integer types. */
int64_t pick_integer(mutation *m);
/* `part` lies in the input. Returns false if the result would not fit. */
bool replace(mutation *m, slice part, slice replacement);

/* The text before a value, and values that may stand there, between bars. In those, # is an integer and ~ a real. */
typedef struct {
    const char *anchor, *values;
} place;

bool mutate_text(mutation *m, const place *places, size_t count);
/* Copies the list after each `leader` over that after the next `follower`, where their lengths differ. */
void match_lengths(mutation *m, const char *leader, const char *follower);
bool mutate_onnx(mutation *m);

#endif
