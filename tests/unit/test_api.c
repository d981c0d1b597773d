#include <onnx.pb-c.h>
#include <zip.h>

#include "bridge/pt2bridge.h"
#include "tests/unit/support.h"

static const char *first_input_of(const char *path)
{
    p2b_buffer bytes = read_file(path);
    Onnx__ModelProto *model = onnx__model_proto__unpack(NULL, bytes.count, (const uint8_t *)bytes.at);
    assert_non_null(model);
    const char *name = p2b_format(ctx, "%s", model->graph->input[0]->name);
    onnx__model_proto__free_unpacked(model, NULL);
    return name;
}

/* A copy of the sample whose relu has a name that no operator has. */
static void write_unsupported(const char *path)
{
    p2b_buffer sample = read_file(SAMPLE_ARCHIVE);
    write_bytes(path, sample.at, sample.count);
    zip_t *zip = zip_open(path, 0, NULL);
    zip_uint64_t index = (zip_uint64_t)zip_name_locate(zip, "model.json", ZIP_FL_NODIR);
    char *graph = P2B_NEW(ctx, char, sample.count);
    zip_file_t *entry = zip_fopen_index(zip, index, 0);
    zip_uint64_t size = (zip_uint64_t)zip_fread(entry, graph, sample.count);
    zip_fclose(entry);
    for (char *at = graph; (at = strstr(at, "aten.relu"));)
        at[strlen("aten.")] = 'z';
    assert_int_equal(zip_file_replace(zip, index, zip_source_buffer(zip, graph, size, 0), 0), 0);
    assert_int_equal(zip_close(zip), 0);
}

TEST(options_are_copied_and_outlast_a_conversion)
{
    p2b_job *job = p2b_job_new();
    char name[] = "image";
    assert_int_equal(p2b_job_set(job, "input-names", name), P2B_OK);
    *name = 'X';
    assert_int_equal(p2b_export(job, SAMPLE_ARCHIVE, "first.onnx"), P2B_OK);
    assert_int_equal(p2b_export(job, SAMPLE_ARCHIVE, "second.onnx"), P2B_OK);
    assert_string_equal(p2b_job_message(job), "");
    assert_string_equal(first_input_of("second.onnx"), "image");
    p2b_buffer first = read_file("first.onnx"), second = read_file("second.onnx");
    assert_int_equal(first.count, second.count);
    assert_memory_equal(first.at, second.at, first.count);
    p2b_job_free(job);
}

TEST(each_failure_has_its_status_and_the_job_goes_on)
{
    p2b_job *job = p2b_job_new();
    write_file("text.pt2", "no archive");
    assert_int_equal(p2b_job_set(job, "weights", NULL), P2B_USAGE);
    assert_int_equal(p2b_job_set(job, "colour", "red"), P2B_USAGE);
    assert_contains(p2b_job_message(job), "colour");
    assert_int_equal(p2b_export(job, NULL, "model.onnx"), P2B_USAGE);
    assert_int_equal(p2b_export(job, "text.pt2", "model.onnx"), P2B_INVALID);
    assert_int_equal(p2b_export(job, "absent.pt2", "model.onnx"), P2B_SYSTEM);
    assert_contains(p2b_job_message(job), "absent.pt2");
    assert_int_equal(count_files(), 1);
    assert_int_equal(p2b_export(job, SAMPLE_ARCHIVE, "model.onnx"), P2B_OK);
    assert_string_equal(p2b_job_message(job), "");
    p2b_job_free(job);
    p2b_job_free(NULL);
}

TEST(lists_unsupported_operators_until_the_next_call)
{
    p2b_job *job = p2b_job_new();
    write_unsupported("odd.pt2");
    assert_int_equal(p2b_export(job, "odd.pt2", "model.onnx"), P2B_UNSUPPORTED);
    assert_string_equal(p2b_job_unsupported(job, 0), "aten.zelu.default");
    assert_null(p2b_job_unsupported(job, 1));
    assert_int_equal(p2b_export(job, SAMPLE_ARCHIVE, "model.onnx"), P2B_OK);
    assert_null(p2b_job_unsupported(job, 0));
    p2b_job_free(job);
}

TEST(holds_no_file_open_between_calls)
{
    p2b_job *job = p2b_job_new();
    size_t before = count_descriptors();
    assert_int_equal(p2b_export(job, SAMPLE_ARCHIVE, "model.onnx"), P2B_OK);
    assert_int_equal(p2b_export(job, SAMPLE_ARCHIVE, "absent/model.onnx"), P2B_SYSTEM);
    assert_int_equal(count_descriptors(), before);
    p2b_job_free(job);
}

RUN_TESTS(CASE(options_are_copied_and_outlast_a_conversion), CASE(each_failure_has_its_status_and_the_job_goes_on),
          CASE(lists_unsupported_operators_until_the_next_call), CASE(holds_no_file_open_between_calls))
