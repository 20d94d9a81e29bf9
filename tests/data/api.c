/* The C API's rules, on any number of ranks that join through their launcher. */
#include <assert.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <weftline.h>

#define GIVES(code, call) assert((call) == (code) || !fprintf(stderr, "%s\n", weft_last_error()))
#define OK(call) GIVES(WEFT_OK, call)

static size_t fail(void *state, size_t offset, uint8_t *bytes, size_t length) { return (void)state, (void)offset, (void)bytes, (void)length, 0; }

static size_t add_up(void *sum, size_t offset, uint8_t *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) *(size_t *)sum += bytes[i] * (offset + i);
    return length;
}

static void settings(void) {
    char *words[] = {"--mca", "a", "-mca", "btl_sm_eager_limit", "2k", "b", "--", "--mca", NULL}, *cut[] = {"x", "--mca", "btl", NULL};
    int count = 8, three = 3;
    const char *value;
    weft_context *context;
    weft_config *config = weft_config_new();
    GIVES(WEFT_ERR_ARGUMENT, weft_config_take_arguments(config, &three, cut));
    OK(weft_config_take_arguments(config, &count, words));
    assert(three == 3 && count == 5 && !strcmp(words[2], "b") && !strcmp(words[4], "--mca") && !words[5]);
    OK(weft_context_new(config, &context));
    OK(weft_context_parameter(context, "btl_vader_eager_limit", &value));
    assert(!strcmp(value, "2k"));
    weft_context_free(context);
    OK(weft_config_set(config, "btl_sm_eager_limt", "1"));
    GIVES(WEFT_ERR_PARAMETER, weft_context_new(config, &context));
    assert(strstr(weft_last_error(), "btl_sm_eager_limit"));
    weft_config_free(config);
}

static void mistakes(weft_worker *w, uint32_t me) {
    weft_worker *other;
    weft_request request, foreign;
    weft_status unsized = {0};
    weft_packer broken = {.size = sizeof broken, .length = 4, .convert = fail};
    OK(weft_worker_new(weft_worker_context(w), 99, &other));
    OK(weft_irecv(other, NULL, 0, 99, 0, 0, &foreign));
    OK(weft_irecv(w, NULL, 0, me, 0, 0, &request));
    GIVES(WEFT_ERR_STALE, weft_wait(w, foreign, NULL));
    GIVES(WEFT_ERR_STALE, weft_wait(w, WEFT_NULL, NULL));
    GIVES(WEFT_ERR_STALE, weft_mrecv(w, NULL, 0, request, NULL));
    GIVES(WEFT_ERR_ARGUMENT, weft_wait(w, request, &unsized));
    GIVES(WEFT_NOT_YET, weft_test(w, request, NULL));
    OK(weft_cancel(w, request));
    GIVES(WEFT_ERR_CANCELLED, weft_wait(w, request, NULL));
    GIVES(WEFT_ERR_STALE, weft_test(w, request, NULL));
    GIVES(WEFT_ERR_ARGUMENT, weft_send(NULL, "", 1, me, 0, 0, WEFT_STANDARD));
    GIVES(WEFT_ERR_ARGUMENT, weft_send(w, NULL, 1, me, 0, 0, WEFT_STANDARD));
    GIVES(WEFT_ERR_ARGUMENT, weft_send(w, "", 1, 1000, 0, 0, WEFT_STANDARD));
    GIVES(WEFT_ERR_ARGUMENT, weft_send(w, "", 1, me, 0, 0, -1));
    GIVES(WEFT_ERR_ADDRESS, weft_add_peer(w, "nonsense", 8, NULL));
    OK(weft_send(w, "abcd", 4, me, 0, 0, WEFT_BUFFERED));
    OK(weft_irecv_packed(w, &broken, me, 0, 0, &request));
    GIVES(WEFT_ERR_PACKING, weft_wait(w, request, NULL));
    OK(weft_worker_close(other));
}

static void messages(weft_worker *w, uint32_t next, uint32_t previous) {
    char got[4] = "";
    size_t sum = 0, index;
    weft_request requests[3] = {WEFT_NULL};
    weft_message message;
    weft_status status = {.size = sizeof status};
    weft_packer packer = {.size = sizeof packer, .state = &sum, .length = 3, .convert = add_up};
    OK(weft_isend(w, "\1\2\3", 3, next, 1, 5, WEFT_SYNCHRONOUS, &requests[1]));
    OK(weft_send(w, "longer", 6, next, 1, 6, WEFT_BUFFERED));
    OK(weft_probe(w, previous, 1, WEFT_ANY_TAG, &message, &status));
    assert(status.source == previous && status.tag == 5 && status.length == 3);
    GIVES(WEFT_NOT_YET, weft_iprobe(w, WEFT_ANY_RANK, 0, WEFT_ANY_TAG, NULL, NULL));
    GIVES(WEFT_ERR_TRUNCATED, weft_recv(w, got, 3, WEFT_ANY_RANK, 1, WEFT_ANY_TAG, &status));
    assert(status.tag == 6 && !strcmp(got, "lon"));
    OK(weft_imrecv_packed(w, &packer, message, &requests[2]));
    for (int i = 0; i < 2; i++, requests[index] = WEFT_NULL) OK(weft_wait_any(w, requests, 3, &index, NULL));
    assert(sum == 8);
}

static void events(const weft_context *context) {
    weft_event event = {.size = sizeof event};
    struct pollfd queue = {weft_event_descriptor(context), POLLIN, 0};
    OK(weft_event_write(context, "a\0b", 3));
    assert(poll(&queue, 1, 0) == 1);
    OK(weft_event_peek(context, &event));
    do OK(weft_event_read(context, -1, &event));
    while (event.kind != WEFT_EVENT_USER);
    assert(event.length == 3 && !memcmp(event.text, "a\0b", 4));
}

int main(void) {
    weft_worker *w;
    const char *json;
    settings();
    OK(weft_join(NULL, &w));
    uint32_t me = weft_rank(w), size = weft_size(w);
    mistakes(w, me);
    messages(w, (me + 1) % size, (me + size - 1) % size);
    events(weft_worker_context(w));
    OK(weft_barrier(w));
    OK(weft_explain(w, size - 1, &json));
    if (me == 0) printf("%u ranks: %s\n", size, json);
    OK(weft_worker_close(w));
}
