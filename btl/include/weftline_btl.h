/* The table through which Weftline loads a byte transport at run time.
 *
 * A library named mca_btl_NAME.so, in a folder on mca_component_path, exports one `weft_btl_table`. It links
 * against nothing of Weftline's. The rules are those of the Rust trait weftline_btl::Module, and
 * `weftline info --conformance NAME` checks them.
 *
 * No function may block. One thread uses a module at a time, though not always the same one. */
#ifndef WEFTLINE_BTL_H
#define WEFTLINE_BTL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes only when an older library could no longer work. Structures with a `size` grow at their ends. */
#define WEFT_BTL_VERSION 1

enum { WEFT_BTL_INTEGER, WEFT_BTL_SIZE, WEFT_BTL_DURATION, WEFT_BTL_BOOLEAN, WEFT_BTL_STRING };

/* The parameter btl_NAME_`name`. `fallback` is its default as a user would write it.
 * `min` and `max` bound an integer or a size, unless both are 0. */
typedef struct {
    const char *name, *fallback, *help;
    uint32_t type;
    int64_t min, max;
} weft_btl_param;

/* A parameter's value, valid during `open`. A duration's number is in nanoseconds. */
typedef struct {
    int64_t number;
    const char *text;
} weft_btl_value;

/* A module reaches the other workers of its host, or all those whose modules name the same fabric. */
enum { WEFT_BTL_REACH_HOST, WEFT_BTL_REACH_FABRIC };
/* The rail fails only with its peer, so its frames need no numbers and no fallback. */
enum { WEFT_BTL_LOSSLESS = 1 };

/* Weftline sets `size`, `descriptor` to -1 and the rest to zero; `open` fills it in. */
typedef struct {
    size_t size;
    char rail[64], fabric[64];
    uint32_t reach, abilities;
    uint32_t latency_ns, overhead_ns, bandwidth_mbps, exclusivity;
    /* The largest payload of a frame, at least 256; and the largest message worth sending unasked. */
    size_t frame_limit, eager_limit;
    /* While the module is armed, this is readable when `poll` has work or a refused frame has room.
     * It must stay open until `close`. Without one, the module is polled at least once a millisecond. */
    int descriptor;
    /* What a peer's module needs in order to connect. */
    size_t contact_length;
    unsigned char contact[256];
    /* Why there is no module, when `open` returns NULL for index 0. */
    char reason[256];
} weft_btl_card;

/* The fixed part of every frame, carried unchanged. */
typedef struct {
    uint64_t words[3];
} weft_btl_header;

#define WEFT_BTL_NO_PEER UINT32_MAX
enum { WEFT_BTL_PEER_CLOSED, WEFT_BTL_PEER_GONE, WEFT_BTL_RAIL_FAILED };

/* Where a module delivers. It is valid during `poll` only, and never calls back into the module. */
typedef struct weft_btl_sink {
    size_t size;
    /* Each peer's frames arrive once, whole and in order. False asks the poll to stop soon. */
    bool (*frame)(struct weft_btl_sink *, uint32_t peer, const weft_btl_header *, const void *payload, size_t length);
    /* A worker has dialled in with this address. Gives its number, or WEFT_BTL_NO_PEER to refuse it.
     * `connect` follows after this poll, unless it came before. */
    uint32_t (*introduced)(struct weft_btl_sink *, const void *address, size_t length);
    /* The rail no longer reaches the peer. Everything that had arrived from it was delivered first. */
    void (*down)(struct weft_btl_sink *, uint32_t peer, uint32_t kind, const char *reason);
} weft_btl_sink;

typedef struct {
    uint32_t size;    /* sizeof(weft_btl_component) */
    uint32_t version; /* WEFT_BTL_VERSION */
    const char *name; /* the NAME in the file's name: lower-case letters and digits */
    const char *release;
    const weft_btl_param *params;
    size_t param_count;

    /* Called with index 0, 1, ... for each worker until it returns NULL. `values` follows `params`. */
    void *(*open)(const weft_btl_value *values, uint32_t index, weft_btl_card *card);
    void (*close)(void *module);
    /* Gives the worker's address, which the module presents when it dials. It stays valid until `close`. */
    void (*start)(void *module, const void *address, size_t length);
    /* Begins to connect. Peers' numbers are dense. A failure is reported through the sink. */
    void (*connect)(void *module, uint32_t peer, const void *contact, size_t length);
    /* True if the frame will be delivered without a further call; false if there is no room for it now. */
    bool (*send)(void *module, uint32_t peer, const weft_btl_header *, const void *payload, size_t length);
    /* Delivers what has happened, and says whether anything did. */
    bool (*poll)(void *module, weft_btl_sink *);
    /* Drops the connection to a peer, and reports nothing more about it. */
    void (*quiesce)(void *module, uint32_t peer);

    /* These may be NULL. */
    bool (*flush)(void *module); /* true once every frame taken would arrive even after `close` */
    bool (*arm)(void *module);   /* before a sleep; false if `poll` has work already */
    void (*disarm)(void *module);
} weft_btl_component;

extern __attribute__((visibility("default"))) const weft_btl_component weft_btl_table;

#ifdef __cplusplus
}
#endif

#endif
