/* What the Rust core offers to the shim. Its other half is ../src. */
#ifndef WEFTLINE_OMPI_CORE_H
#define WEFTLINE_OMPI_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CORE_ANY_PEER UINT32_MAX
#define CORE_ANY_TAG (-1)

enum core_code { CORE_OK, CORE_PENDING, CORE_TRUNCATED, CORE_CANCELLED, CORE_FAILED };
enum core_mode { CORE_STANDARD, CORE_SYNCHRONOUS };
/* Where Open MPI got a parameter's value. */
enum core_source { CORE_FROM_LAUNCHER, CORE_FROM_FILE, CORE_FROM_OTHER_TRANSPORT };

typedef struct {
    size_t length;
    int32_t rank, tag;
    uint32_t code;
} core_status;

/* The core's one record of a pending request lies here, inside Open MPI's. */
typedef struct {
    uint64_t words[32];
} core_room;

typedef size_t core_mover(void *state, size_t offset, unsigned char *bytes, size_t length);

/* Contiguous memory at `base`, or with a mover, the state from which it packs or unpacks. */
typedef struct {
    void *base;
    size_t length;
    core_mover *mover;
} core_buffer;

/* Blocks of `length` bytes, more than 0, and two movers whose state that is. */
typedef struct {
    void *first;
    size_t length;
    ptrdiff_t stride;
} core_blocks;
size_t core_pack_blocks(void *blocks, size_t offset, unsigned char *bytes, size_t length);
size_t core_unpack_blocks(void *blocks, size_t offset, unsigned char *bytes, size_t length);

typedef struct {
    ptrdiff_t offset;
    size_t length;
} core_block;

/* `rank` is the sender's in the communicator; a receive leaves it out. */
typedef struct {
    uint32_t peer, context;
    int32_t tag, rank;
} core_route;

typedef struct {
    const char *name;
    uint32_t rank, size;
    bool one_host, threaded;
    /* These are called with no lock held, and may call the core again. */
    void (*complete)(core_room *room, const core_status *status);
    /* Runs Open MPI's progress, with or without core_progress. */
    void (*progress)(bool with_ours);
    bool (*has_windows)(void);
    /* Stores the peer at this place among a context's senders, or CORE_ANY_PEER. False past the last. */
    bool (*sender)(uint32_t context, uint32_t index, uint32_t *peer);
    /* Whether a process may send on a context. This one is called under the lock. */
    bool (*is_sender)(uint32_t context, const char *job, uint32_t rank);
} core_job;

void core_list_parameters(const char *job,
                          void (*declare)(const char *name, const char *fallback, const char *help));
void core_set(const char *name, const char *value, uint32_t source, const char *file);
/* Open MPI's own parameter files, as it lists them. */
void core_read_files(const char *files);
bool core_open(const core_job *job, const unsigned char **address, size_t *length);
bool core_is_open(void);
void core_close(void);
/* Lowers these to what every transport can express. */
void core_bound(uint32_t *context, int *tag);

/* Gives CORE_ANY_PEER, and prints why, if `address` is not one. */
uint32_t core_add_peer(const unsigned char *address, size_t length, uint32_t rank);
/* A job on one host keeps its network closed. If no path leads to a process of another job, core_open_network_for opens it
 * and publishes a second address. It gives false, and prints why, if the network cannot be opened. */
bool core_has_closed_network(void);
bool core_open_network_for(const unsigned char *address, size_t length,
                  void (*publish)(const char *name, const unsigned char *address, size_t length));
/* Whether the process of another job at `address` publishes a second address for this one, and under what name. */
bool core_second_address(const unsigned char *address, size_t length, char name[static 64]);
/* The ranks of the job whose addresses `weftline inspect` needs this one to have. False past the last. */
bool core_rank_to_link(size_t index, uint32_t *rank);
/* The program has called MPI_Finalize, and will send nothing more. */
void core_note_finalizing(void);
/* Hooks mark their files with something of rank 0's, since two jobs can have one name. */
bool core_has_hooks(void);
void core_meet_rank_0(uint32_t peer);
/* Whether this rank is to print the paths between the job's ranks, and doing so. */
bool core_explains(void);
void core_explain(const uint32_t *peers, size_t count);
uint64_t core_counter(size_t index);
void core_forget_context(uint32_t context);

/* Shortcuts for contiguous memory and no wildcards. With false, they have done nothing. */
bool core_try_send(uint32_t peer, uint32_t context, int32_t tag, int32_t rank, const void *bytes, size_t length);
bool core_try_receive(uint32_t peer, uint32_t context, int32_t tag, void *bytes, size_t length, core_room *room);
/* With a room, these return CORE_PENDING or a final code at once. Without, they block. */
uint32_t core_send(const core_route *to, const core_buffer *buffer, uint32_t mode, core_room *room, core_status *status);
uint32_t core_receive(const core_route *from, const core_buffer *buffer, core_room *room, core_status *status);
uint32_t core_receive_claimed(uint64_t message, const core_buffer *buffer, core_room *room, core_status *status);
/* With `message`, takes what it finds out of matching. Returns CORE_PENDING if there is nothing. */
uint32_t core_probe(const core_route *from, bool block, uint64_t *message, core_status *status);
void core_cancel(core_room *room);

/* The lock that every other call takes under MPI_THREAD_MULTIPLE. While one thread has it to itself, it costs less
 * than an atomic instruction. */
void *core_lock(void);
void core_unlock(void *held);

int core_progress(void);
/* A non-blocking collective has begun or ended a request, so a wait should run Open MPI's progress at once. */
void core_note_foreign_work(void);
void core_note_pending_collectives(uint32_t count);
/* `foreign` means that what is awaited may depend on other parts of Open MPI, and `single` that it is one request.
 * A `room` is that of a request without which the wait cannot end. */
void core_wait(bool (*ready)(void *state), void *state, bool foreign, bool single, core_room *room);

#endif
