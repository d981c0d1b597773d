#include <isa-l/crc.h>
#include <string.h>

#include "tests/fuzz/support.h"

#define MARK "\n@@"

typedef struct {
    p2b_context *ctx;
    p2b_buffer entries, directory;
    size_t count;
} zip_builder;

/* `widths` has a digit for each of the little-endian numbers. */
static void put(p2b_context *ctx, p2b_buffer *out, const char *widths, const uint64_t *numbers)
{
    for (size_t i = 0; widths[i]; i++)
        p2b_append_bytes(ctx, out, (const char *)&numbers[i], (size_t)(widths[i] - '0'));
}

static void add_entry(zip_builder *zip, slice name, slice content)
{
    p2b_context *ctx = zip->ctx;
    uint64_t crc = crc32_gzip_refl(0, (const unsigned char *)content.at, content.size), size = content.size;
    put(ctx, &zip->directory, "422844424444",
        (uint64_t[]){0x02014b50, 20, 20, 0, crc, size, size, name.size, 0, 0, 0, zip->entries.count});
    p2b_append_bytes(ctx, &zip->directory, name.at, name.size);
    put(ctx, &zip->entries, "42844422", (uint64_t[]){0x04034b50, 20, 0, crc, size, size, name.size, 0});
    p2b_append_bytes(ctx, &zip->entries, name.at, name.size);
    p2b_append_bytes(ctx, &zip->entries, content.at, content.size);
    zip->count++;
}

static slice finish_zip(zip_builder *zip)
{
    put(zip->ctx, &zip->directory, "4422442",
        (uint64_t[]){0x06054b50, 0, zip->count, zip->count, zip->directory.count, zip->entries.count, 0});
    p2b_append_bytes(zip->ctx, &zip->entries, zip->directory.at, zip->directory.count);
    slice whole = {zip->entries.at, zip->entries.count};
    *zip = (zip_builder){zip->ctx};
    return whole;
}

/* Takes what lies before the separator, or all, off `rest`. */
static slice take_until(slice *rest, const char *separator)
{
    const char *found = memmem(rest->at, rest->size, separator, strlen(separator));
    slice taken = {rest->at, found ? (size_t)(found - rest->at) : rest->size};
    size_t gone = taken.size + (found ? strlen(separator) : 0);
    *rest = (slice){rest->at + gone, rest->size - gone};
    return taken;
}

slice zip_of_bundle(p2b_context *ctx, slice bundle)
{
    zip_builder outer = {ctx}, inner = {ctx};
    slice rest = bundle;
    if (take_until(&rest, MARK).size)
        return bundle;
    while (rest.size) {
        slice content = take_until(&rest, MARK), inner_name = take_until(&content, "\n");
        slice name = take_until(&inner_name, "!");
        if (!inner_name.size) {
            add_entry(&outer, name, content);
            continue;
        }
        add_entry(&inner, inner_name, content);
        if (rest.size <= name.size || memcmp(rest.at, name.at, name.size + 1) != 0)
            add_entry(&outer, name, finish_zip(&inner));
    }
    return finish_zip(&outer);
}
