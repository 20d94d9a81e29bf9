/* The released C interface. This file must compile against the headers and link against the library as it is. */
#include <weftline.h>
#include <weftline_btl.h>

#define CONSTANT(name, value) _Static_assert(name == value, #name)
#define FIELD(owner, name, offset, ...)                                                                  \
    _Static_assert(offsetof(owner, name) == offset &&                                                    \
                       __builtin_types_compatible_p(__typeof__(((owner *)0)->name), __VA_ARGS__), #name)
/* A structure that begins with its size may grow. The others may not. */
#define SIZE(owner, bytes) _Static_assert(sizeof(owner) == bytes, #owner)
#define FUNCTION(name, result, ...) result (*released_##name)(__VA_ARGS__) = name

CONSTANT(WEFT_OK, 0);
CONSTANT(WEFT_NOT_YET, 1);
CONSTANT(WEFT_ERR_ARGUMENT, -1);
CONSTANT(WEFT_ERR_PARAMETER, -2);
CONSTANT(WEFT_ERR_SYSTEM, -3);
CONSTANT(WEFT_ERR_ADDRESS, -4);
CONSTANT(WEFT_ERR_TRUNCATED, -5);
CONSTANT(WEFT_ERR_CANCELLED, -6);
CONSTANT(WEFT_ERR_PEER, -7);
CONSTANT(WEFT_ERR_PACKING, -8);
CONSTANT(WEFT_ERR_STALE, -9);
CONSTANT(WEFT_ERR_HOOK, -10);
CONSTANT(WEFT_ERR_EVENTS, -11);
CONSTANT(WEFT_ERR_INTERNAL, -12);
CONSTANT(WEFT_EVENT_PEER_CONNECTED, 1);
CONSTANT(WEFT_EVENT_PEER_LOST, 2);
CONSTANT(WEFT_EVENT_PATH_CHANGED, 3);
CONSTANT(WEFT_EVENT_PORT_UP, 4);
CONSTANT(WEFT_EVENT_PORT_DOWN, 5);
CONSTANT(WEFT_EVENT_USER, 6);
CONSTANT(WEFT_EVENT_ERROR, 7);
CONSTANT(WEFT_ANY_RANK, 4294967295);
CONSTANT(WEFT_ANY_TAG, -1);
CONSTANT(WEFT_STANDARD, 0);
CONSTANT(WEFT_SYNCHRONOUS, 1);
CONSTANT(WEFT_BUFFERED, 2);
CONSTANT(WEFT_NULL, 0);
CONSTANT(WEFT_BTL_VERSION, 1);
CONSTANT(WEFT_BTL_NO_PEER, 4294967295);
CONSTANT(WEFT_BTL_INTEGER, 0);
CONSTANT(WEFT_BTL_SIZE, 1);
CONSTANT(WEFT_BTL_DURATION, 2);
CONSTANT(WEFT_BTL_BOOLEAN, 3);
CONSTANT(WEFT_BTL_STRING, 4);
CONSTANT(WEFT_BTL_REACH_HOST, 0);
CONSTANT(WEFT_BTL_REACH_FABRIC, 1);
CONSTANT(WEFT_BTL_LOSSLESS, 1);
CONSTANT(WEFT_BTL_PEER_CLOSED, 0);
CONSTANT(WEFT_BTL_PEER_GONE, 1);
CONSTANT(WEFT_BTL_RAIL_FAILED, 2);

FIELD(weft_job, size, 0, size_t);
FIELD(weft_job, name, 8, const char *);
FIELD(weft_job, rank, 16, uint32_t);
FIELD(weft_job, ranks, 20, uint32_t);
FIELD(weft_job, one_host, 24, bool);

FIELD(weft_event, size, 0, size_t);
FIELD(weft_event, kind, 8, int);
FIELD(weft_event, rank, 12, uint32_t);
FIELD(weft_event, code, 16, int);
FIELD(weft_event, name, 24, const char *);
FIELD(weft_event, text, 32, const char *);
FIELD(weft_event, length, 40, size_t);

FIELD(weft_packer, size, 0, size_t);
FIELD(weft_packer, state, 8, void *);
FIELD(weft_packer, length, 16, size_t);
FIELD(weft_packer, convert, 24, size_t (*)(void *state, size_t offset, uint8_t *bytes, size_t length));

FIELD(weft_status, size, 0, size_t);
FIELD(weft_status, source, 8, uint32_t);
FIELD(weft_status, tag, 12, int32_t);
FIELD(weft_status, length, 16, size_t);

FIELD(weft_btl_param, name, 0, const char *);
FIELD(weft_btl_param, fallback, 8, const char *);
FIELD(weft_btl_param, help, 16, const char *);
FIELD(weft_btl_param, type, 24, uint32_t);
FIELD(weft_btl_param, min, 32, int64_t);
FIELD(weft_btl_param, max, 40, int64_t);
SIZE(weft_btl_param, 48);

FIELD(weft_btl_value, number, 0, int64_t);
FIELD(weft_btl_value, text, 8, const char *);
SIZE(weft_btl_value, 16);

FIELD(weft_btl_card, size, 0, size_t);
FIELD(weft_btl_card, rail, 8, char [64]);
FIELD(weft_btl_card, fabric, 72, char [64]);
FIELD(weft_btl_card, reach, 136, uint32_t);
FIELD(weft_btl_card, abilities, 140, uint32_t);
FIELD(weft_btl_card, latency_ns, 144, uint32_t);
FIELD(weft_btl_card, overhead_ns, 148, uint32_t);
FIELD(weft_btl_card, bandwidth_mbps, 152, uint32_t);
FIELD(weft_btl_card, exclusivity, 156, uint32_t);
FIELD(weft_btl_card, frame_limit, 160, size_t);
FIELD(weft_btl_card, eager_limit, 168, size_t);
FIELD(weft_btl_card, descriptor, 176, int);
FIELD(weft_btl_card, contact_length, 184, size_t);
FIELD(weft_btl_card, contact, 192, unsigned char [256]);
FIELD(weft_btl_card, reason, 448, char [256]);

FIELD(weft_btl_header, words, 0, uint64_t [3]);
SIZE(weft_btl_header, 24);

FIELD(weft_btl_sink, size, 0, size_t);
FIELD(weft_btl_sink, frame, 8, bool (*)(struct weft_btl_sink *, uint32_t peer, const weft_btl_header *, const void *payload, size_t length));
FIELD(weft_btl_sink, introduced, 16, uint32_t (*)(struct weft_btl_sink *, const void *address, size_t length));
FIELD(weft_btl_sink, down, 24, void (*)(struct weft_btl_sink *, uint32_t peer, uint32_t kind, const char *reason));

FIELD(weft_btl_component, size, 0, uint32_t);
FIELD(weft_btl_component, version, 4, uint32_t);
FIELD(weft_btl_component, name, 8, const char *);
FIELD(weft_btl_component, release, 16, const char *);
FIELD(weft_btl_component, params, 24, const weft_btl_param *);
FIELD(weft_btl_component, param_count, 32, size_t);
FIELD(weft_btl_component, open, 40, void *(*)(const weft_btl_value *values, uint32_t index, weft_btl_card *card));
FIELD(weft_btl_component, close, 48, void (*)(void *module));
FIELD(weft_btl_component, start, 56, void (*)(void *module, const void *address, size_t length));
FIELD(weft_btl_component, connect, 64, void (*)(void *module, uint32_t peer, const void *contact, size_t length));
FIELD(weft_btl_component, send, 72, bool (*)(void *module, uint32_t peer, const weft_btl_header *, const void *payload, size_t length));
FIELD(weft_btl_component, poll, 80, bool (*)(void *module, weft_btl_sink *));
FIELD(weft_btl_component, quiesce, 88, void (*)(void *module, uint32_t peer));
FIELD(weft_btl_component, flush, 96, bool (*)(void *module));
FIELD(weft_btl_component, arm, 104, bool (*)(void *module));
FIELD(weft_btl_component, disarm, 112, void (*)(void *module));
SIZE(weft_request, 8);
SIZE(weft_message, 8);

FUNCTION(weft_version, const char *, void);
FUNCTION(weft_code_text, const char *, int);
FUNCTION(weft_last_error, const char *, void);
FUNCTION(weft_config_new, weft_config *, void);
FUNCTION(weft_config_free, void, weft_config *);
FUNCTION(weft_config_set, int, weft_config *, const char *, const char *);
FUNCTION(weft_config_tune, int, weft_config *, const char *);
FUNCTION(weft_config_take_arguments, int, weft_config *, int *, char **);
FUNCTION(weft_config_job, int, weft_config *, const weft_job *);
FUNCTION(weft_context_new, int, const weft_config *, weft_context **);
FUNCTION(weft_context_free, void, weft_context *);
FUNCTION(weft_context_parameter, int, const weft_context *, const char *, const char **);
FUNCTION(weft_event_read, int, const weft_context *, int, weft_event *);
FUNCTION(weft_event_peek, int, const weft_context *, weft_event *);
FUNCTION(weft_event_read_error, int, const weft_context *, weft_event *);
FUNCTION(weft_event_write, int, const weft_context *, const void *, size_t);
FUNCTION(weft_event_descriptor, int, const weft_context *);
FUNCTION(weft_send, int, weft_worker *, const void *, size_t, uint32_t, uint32_t, int32_t, int);
FUNCTION(weft_isend, int, weft_worker *, const void *, size_t, uint32_t, uint32_t, int32_t, int, weft_request *);
FUNCTION(weft_isend_packed, int, weft_worker *, const weft_packer *, uint32_t, uint32_t, int32_t, int, weft_request *);
FUNCTION(weft_recv, int, weft_worker *, void *, size_t, uint32_t, uint32_t, int32_t, weft_status *);
FUNCTION(weft_irecv, int, weft_worker *, void *, size_t, uint32_t, uint32_t, int32_t, weft_request *);
FUNCTION(weft_irecv_packed, int, weft_worker *, const weft_packer *, uint32_t, uint32_t, int32_t, weft_request *);
FUNCTION(weft_mrecv, int, weft_worker *, void *, size_t, weft_message, weft_status *);
FUNCTION(weft_imrecv, int, weft_worker *, void *, size_t, weft_message, weft_request *);
FUNCTION(weft_imrecv_packed, int, weft_worker *, const weft_packer *, weft_message, weft_request *);
FUNCTION(weft_probe, int, weft_worker *, uint32_t, uint32_t, int32_t, weft_message *, weft_status *);
FUNCTION(weft_iprobe, int, weft_worker *, uint32_t, uint32_t, int32_t, weft_message *, weft_status *);
FUNCTION(weft_forget_context, int, weft_worker *, uint32_t);
FUNCTION(weft_wait, int, weft_worker *, weft_request, weft_status *);
FUNCTION(weft_wait_any, int, weft_worker *, const weft_request *, size_t, size_t *, weft_status *);
FUNCTION(weft_test, int, weft_worker *, weft_request, weft_status *);
FUNCTION(weft_cancel, int, weft_worker *, weft_request);
FUNCTION(weft_join, int, const weft_config *, weft_worker **);
FUNCTION(weft_worker_new, int, const weft_context *, uint32_t, weft_worker **);
FUNCTION(weft_worker_close, int, weft_worker *);
FUNCTION(weft_rank, uint32_t, const weft_worker *);
FUNCTION(weft_size, uint32_t, const weft_worker *);
FUNCTION(weft_worker_context, const weft_context *, const weft_worker *);
FUNCTION(weft_worker_address, int, const weft_worker *, const void **, size_t *);
FUNCTION(weft_add_peer, int, weft_worker *, const void *, size_t, uint32_t *);
FUNCTION(weft_progress, int, weft_worker *);
FUNCTION(weft_barrier, int, weft_worker *);
FUNCTION(weft_explain, int, weft_worker *, uint32_t, const char **);

int main(void) { return 0; }
