/* tools/test.sh builds this once more, under ThreadSanitizer. */
#include <stdlib.h>
#include <time.h>

#include "bridge/platform/system.h"
#include "tests/unit/support.h"

enum {
    THREADS = 4
};

static const char LARGE[] = "# pt2bridge text 1\n"
                            "graph(%x : Float(2, 400)):\n"
                            "  %w : Float(800, 400) = prim::Parameter[key=\"weight\", value=<Tensor>]()\n"
                            "  %y : Float(2, 800) = aten::linear(%x, %w)\n"
                            "  return (%y)\n";

typedef struct {
    p2b_thread thread;
    p2b_semaphore *start;
    p2b_strings files;
    int64_t finished_bytes;
    unsigned statuses;
} worker;

static int note_progress(void *data, int64_t done, int64_t total)
{
    ((worker *)data)->finished_bytes += done == total ? total : 0;
    return 0;
}

static void *convert_all(void *data)
{
    worker *w = data;
    const char **file = w->files.at;
    p2b_semaphore_take(w->start);
    p2b_job *job = p2b_job_new();
    FILE *text = fopen(file[2], "wb");
    p2b_job_on_progress(job, note_progress, w);
    w->statuses |= p2b_job_set(job, "tensors", "1") | p2b_job_set(job, "random-tensors", "1");
    w->statuses |= p2b_export(job, SAMPLE_ARCHIVE, file[0]);
    w->statuses |= p2b_import(job, file[0], file[1]);
    w->statuses |= p2b_diff(job, SAMPLE_ARCHIVE, file[0]);
    w->statuses |= p2b_inspect(job, file[1]);
    w->statuses |= p2b_print(job, file[0], text);
    w->statuses |= p2b_upgrade(job, OLD_ARCHIVE, file[3]);
    w->statuses |= p2b_parse(job, "large.ir", file[4]);
    w->statuses |= p2b_import(job, "large.ir", file[1]) != P2B_INVALID;
    w->statuses |= !text || fclose(text) != 0;
    p2b_job_free(job);
    return NULL;
}

TEST(jobs_on_several_threads_give_the_same_files)
{
    worker workers[THREADS];
    p2b_semaphore start;
    write_file("large.ir", LARGE);
    /* Without TZ, each mktime reads the zone again, under a lock of glibc's that ThreadSanitizer cannot see. */
    assert_int_equal(putenv("TZ=UTC"), 0);
    tzset();
    p2b_semaphore_open(&start, 0);
    for (int i = 0; i < THREADS; i++) {
        const char *names = p2b_format(ctx, "%d.onnx %d.pt2 %d.ir %d-new.pt2 %d-large.onnx", i, i, i, i, i);
        workers[i] = (worker){.start = &start, .files = p2b_split(ctx, names, ' ')};
        assert_true(p2b_start_thread(&workers[i].thread, convert_all, &workers[i]));
    }
    for (int i = 0; i < THREADS; i++)
        p2b_semaphore_give(&start);
    for (int i = 0; i < THREADS; i++)
        p2b_join_thread(workers[i].thread);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(workers[i].statuses, 0);
        assert_true(workers[i].finished_bytes > (int64_t)read_file(workers[i].files.at[4]).count);
        assert_int_equal(workers[i].finished_bytes, workers[0].finished_bytes);
        for (size_t j = 0; j < workers[i].files.count; j++)
            assert_int_equal(checksum_of(workers[i].files.at[j]), checksum_of(workers[0].files.at[j]));
    }
}

RUN_TESTS(CASE(jobs_on_several_threads_give_the_same_files))
