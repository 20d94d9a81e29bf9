/* Weftline: messages, collectives and windows between the processes of a parallel job. Made by cbindgen; do not edit.
 *
 * - A call that can fail returns a code. Errors are negative, and weft_last_error gives the cause.
 * - A null pointer is an error unless it is allowed here. Others must point to what their type says.
 * - Set a structure's `size` to its sizeof before any call: weft_status status = {.size = sizeof status};
 * - One thread at a time uses a worker. Any thread may use a context.
 * - A text that a call hands out lasts until the thread's next call that hands out one. */

#ifndef WEFTLINE_H
#define WEFTLINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 Success.
 */
#define WEFT_OK 0

/*
 No error: there is nothing yet.
 */
#define WEFT_NOT_YET 1

/*
 A null pointer, a structure's size, a rank or a tag is wrong.
 */
#define WEFT_ERR_ARGUMENT -1

/*
 A parameter or a parameter file is wrong.
 */
#define WEFT_ERR_PARAMETER -2

/*
 The operating system or the launcher refused something.
 */
#define WEFT_ERR_SYSTEM -3

/*
 The bytes are no address.
 */
#define WEFT_ERR_ADDRESS -4

/*
 The message was longer than its buffer, which holds its start.
 */
#define WEFT_ERR_TRUNCATED -5

/*
 The request was cancelled.
 */
#define WEFT_ERR_CANCELLED -6

/*
 The peer has finished, has died, or cannot be reached.
 */
#define WEFT_ERR_PEER -7

/*
 A callback that packs or unpacks has failed.
 */
#define WEFT_ERR_PACKING -8

/*
 The request or message is null, has ended, or is another worker's.
 */
#define WEFT_ERR_STALE -9

/*
 A hook could not start or close.
 */
#define WEFT_ERR_HOOK -10

/*
 The event queue is full, or has an error that must be read first.
 */
#define WEFT_ERR_EVENTS -11

/*
 A defect in Weftline.
 */
#define WEFT_ERR_INTERNAL -12

/*
 An access lies outside its window, or a call does not fit the window's epoch or its memory.
 */
#define WEFT_ERR_WINDOW -13

/*
 A peer is used for the first time. `name` is the best path to it.
 */
#define WEFT_EVENT_PEER_CONNECTED 1

/*
 A peer has finished, died or cannot be reached. `text` says which.
 */
#define WEFT_EVENT_PEER_LOST 2

/*
 The path `name` to a peer has failed for the cause in `text`, or is back if that is empty.
 */
#define WEFT_EVENT_PATH_CHANGED 3

/*
 The verbs port `name` has become active.
 */
#define WEFT_EVENT_PORT_UP 4

/*
 It is no longer active.
 */
#define WEFT_EVENT_PORT_DOWN 5

/*
 `text` holds the bytes that weft_event_write was given.
 */
#define WEFT_EVENT_USER 6

/*
 The rail `name` has met an error, with its provider's `code` and `text`.
 */
#define WEFT_EVENT_ERROR 7

/*
 As the source of a receive or a probe: whoever sends.
 */
#define WEFT_ANY_RANK 4294967295

/*
 As the tag of a receive or a probe: any that is not negative. Tags below this one are for collectives.
 */
#define WEFT_ANY_TAG -1

/*
 A send ends once its buffer is free again.
 */
#define WEFT_STANDARD 0

/*
 It ends once its receive has begun, too.
 */
#define WEFT_SYNCHRONOUS 1

/*
 It ends at once, with a copy if need be.
 */
#define WEFT_BUFFERED 2

/*
 The operators. The element becomes the source; this one is only for weft_accumulate.
 */
#define WEFT_OP_REPLACE 100

/*
 Integers wrap round.
 */
#define WEFT_OP_SUM 101

/*
 Integers wrap round.
 */
#define WEFT_OP_PRODUCT 102

/*
 The smaller.
 */
#define WEFT_OP_MIN 103

/*
 The larger.
 */
#define WEFT_OP_MAX 104

/*
 For integers.
 */
#define WEFT_OP_BIT_AND 105

/*
 For integers.
 */
#define WEFT_OP_BIT_OR 106

/*
 For integers.
 */
#define WEFT_OP_BIT_XOR 107

/*
 The types of elements: int32_t.
 */
#define WEFT_TYPE_INT32 200

/*
 int64_t.
 */
#define WEFT_TYPE_INT64 201

/*
 uint32_t.
 */
#define WEFT_TYPE_UINT32 202

/*
 uint64_t.
 */
#define WEFT_TYPE_UINT64 203

/*
 float.
 */
#define WEFT_TYPE_FLOAT 204

/*
 double.
 */
#define WEFT_TYPE_DOUBLE 205

/*
 No request, and no message.
 */
#define WEFT_NULL 0

/*
 A lock that other ranks may hold in the same way.
 */
#define WEFT_LOCK_SHARED 300

/*
 A lock that no other rank holds meanwhile.
 */
#define WEFT_LOCK_EXCLUSIVE 301

/*
 Settings, on top of those in the environment and the parameter files.
 */
typedef struct weft_config weft_config;

/*
 The settled parameters, the components and the event queue.
 */
typedef struct weft_context weft_context;

/*
 Some ranks of a joined job. Its calls take its own ranks, which count from 0.

 Every member makes the same calls on it in the same order, with the same root and lengths, and each returns once this
 member's part is done. Lengths count bytes. Two buffers of one call do not overlap, unless that is allowed here.
 */
typedef struct weft_group weft_group;

/*
 Lets a handler send. It lasts for that call of the handler.
 */
typedef struct weft_sender weft_sender;

/*
 Memory on each rank of a joined job, which the others read and change without that rank's help.

 An operation only starts in its call. Its buffers are in use, and its order among puts and gets is open, until the
 next weft_window_flush or weft_window_unlock for its rank, or weft_window_fence. Offsets count bytes.
 */
typedef struct weft_window weft_window;

/*
 One end of a job: a matcher, and a module for each rail.
 */
typedef struct weft_worker weft_worker;

/*
 Gets an active message, whose bytes last for the call. It must not call the worker, but it may call weft_handler_send.
 */
typedef void (*weft_handler)(void *state, uint32_t source, const void *bytes, size_t length, struct weft_sender *sender);

/*
 What a runtime that exchanges addresses itself knows about its job.
 */
typedef struct weft_job {
  size_t size;
  /*
   Shared by the job's ranks and no others, so that each host prints a warning once. It may be null.
   */
  const char *name;
  uint32_t rank;
  /*
   The number of ranks, or 0 if that is not known.
   */
  uint32_t ranks;
  /*
   With true, network components stay closed unless a parameter calls for them.
   */
  bool one_host;
} weft_job;

/*
 Something that happened. Later releases may have more kinds.
 */
typedef struct weft_event {
  size_t size;
  int kind;
  /*
   The peer, if it is about one.
   */
  uint32_t rank;
  int code;
  const char *name;
  const char *text;
  /*
   The bytes in `text`, before the zero that follows them.
   */
  size_t length;
} weft_event;

/*
 A send or receive under way. It ends in weft_wait, weft_wait_any or weft_test, and is stale from then on.
 */
typedef uint64_t weft_request;

/*
 A message that is not in one piece of memory. The structure is copied; its state must last until the request ends.
 */
typedef struct weft_packer {
  size_t size;
  void *state;
  /*
   The length of the packed message, or the most that a receive takes.
   */
  size_t length;
  /*
   Packs up to `length` bytes into `bytes`, or unpacks exactly that many out of it, and returns how many.
   0 means failure. Each call begins at the `offset` where the last ended. It must not call the worker.
   */
  size_t (*convert)(void *state, size_t offset, uint8_t *bytes, size_t length);
} weft_packer;

/*
 What was received or sent, or what a probe found. Every call takes null for it.
 */
typedef struct weft_status {
  size_t size;
  uint32_t source;
  int32_t tag;
  /*
   The bytes moved, or for a probe the message's length.
   */
  size_t length;
} weft_status;

/*
 A message that a matched probe has taken out of matching.
 */
typedef uint64_t weft_message;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/*
 Has the handler run for each active message with this id, within weft_progress and any call that waits. The messages
 of one sender with one id come in order, and wait if they have no handler yet.
 */
int weft_set_handler(struct weft_worker *worker, uint8_t id, weft_handler handler, void *state);

/*
 Sends to the handler that has this id at a rank. It does not wait, and copies what cannot leave at once.
 */
int weft_send_active(struct weft_worker *worker, const void *bytes, size_t length, uint32_t to, uint8_t id);

/*
 The same from within a handler, to any rank.
 */
int weft_handler_send(struct weft_sender *sender, const void *bytes, size_t length, uint32_t to, uint8_t id);

/*
 The release, such as "0.1.0".
 */
const char *weft_version(void);

/*
 What a code means. The text lasts for ever.
 */
const char *weft_code_text(int code);

/*
 The cause of this thread's latest error, and the way out. The text lasts until its next error.
 */
const char *weft_last_error(void);

/*
 Returns once every member has called it.
 */
int weft_group_barrier(struct weft_worker *worker, struct weft_group *group);

/*
 Makes the bytes on every member what they are on the root.
 */
int weft_broadcast(struct weft_worker *worker, struct weft_group *group, void *bytes, size_t length, uint32_t root);

/*
 Makes each of `count` elements of every member's `result` the reduction of all members' `own`, with the same bits on
 each. The two may be the same buffer.
 */
int weft_allreduce(struct weft_worker *worker,
                   struct weft_group *group,
                   int operation,
                   int datatype,
                   const void *own,
                   void *result,
                   size_t count);

/*
 The same, but only the root has a result. Elsewhere that may be null.
 */
int weft_reduce(struct weft_worker *worker,
                struct weft_group *group,
                int operation,
                int datatype,
                const void *own,
                void *result,
                size_t count,
                uint32_t root);

/*
 Reduces `count` elements for each member in every member's `blocks`, and gives each its part of the result.
 */
int weft_reduce_scatter(struct weft_worker *worker,
                        struct weft_group *group,
                        int operation,
                        int datatype,
                        const void *blocks,
                        void *result,
                        size_t count);

/*
 Puts the `length` bytes of each member's `own` in the root's `blocks`, by rank. Elsewhere that may be null.
 */
int weft_gather(struct weft_worker *worker,
                struct weft_group *group,
                const void *own,
                void *blocks,
                size_t length,
                uint32_t root);

/*
 The reverse.
 */
int weft_scatter(struct weft_worker *worker,
                 struct weft_group *group,
                 const void *blocks,
                 void *own,
                 size_t length,
                 uint32_t root);

/*
 As weft_gather, but every member gets the blocks.
 */
int weft_allgather(struct weft_worker *worker, struct weft_group *group, const void *own, void *blocks, size_t length);

/*
 `sent` has `length` bytes for each member, and `received` gets as many from each, by rank.
 */
int weft_alltoall(struct weft_worker *worker,
                  struct weft_group *group,
                  const void *sent,
                  void *received,
                  size_t length);

/*
 The same with a length for each member at both ends. Blocks follow each other, and may be empty.
 */
int weft_alltoallv(struct weft_worker *worker,
                   struct weft_group *group,
                   const void *sent,
                   const size_t *sent_lengths,
                   void *received,
                   const size_t *received_lengths);

/*
 Makes empty settings.
 */
struct weft_config *weft_config_new(void);

/*
 Frees settings, or does nothing with null.
 */
void weft_config_free(struct weft_config *config);

/*
 Sets a parameter, as --mca would. It is checked when a context is made.
 */
int weft_config_set(struct weft_config *config, const char *name, const char *value);

/*
 Adds a parameter file, as --tune would.
 */
int weft_config_tune(struct weft_config *config, const char *file);

/*
 Takes each --mca NAME VALUE, -mca NAME VALUE and --tune FILE before any -- out of main's arguments.
 After an error they are as they were.
 */
int weft_config_take_arguments(struct weft_config *config, int *argc, char **argv);

/*
 Describes the job. weft_join does that itself.
 */
int weft_config_job(struct weft_config *config, const struct weft_job *job);

/*
 Reads and checks every parameter. The settings may be null, and stay the caller's.
 */
int weft_context_new(const struct weft_config *config, struct weft_context **context);

/*
 Lets go of a context, which lasts until its workers have closed too. It does nothing with null.
 */
void weft_context_free(struct weft_context *context);

/*
 Hands out a parameter's value as text, which is empty if it is unset.
 */
int weft_context_parameter(const struct weft_context *context, const char *name, const char **value);

/*
 Takes the oldest event, waiting at most so long for one; below 0 there is no limit. It gives WEFT_NOT_YET if
 there is none, and WEFT_ERR_EVENTS while an error waits for weft_event_read_error.
 */
int weft_event_read(const struct weft_context *context, int timeout_ms, struct weft_event *event);

/*
 The same without waiting, and the event stays in the queue.
 */
int weft_event_peek(const struct weft_context *context, struct weft_event *event);

/*
 Takes the oldest error, or gives WEFT_NOT_YET.
 */
int weft_event_read_error(const struct weft_context *context, struct weft_event *event);

/*
 Queues bytes of the caller's own.
 */
int weft_event_write(const struct weft_context *context, const void *bytes, size_t length);

/*
 A descriptor for poll, which is readable while the queue holds anything, or an error. Do not read or close it.
 */
int weft_event_descriptor(const struct weft_context *context);

/*
 Makes a group of all ranks, together with every other rank.
 */
int weft_group_new(struct weft_worker *worker, struct weft_group **group);

/*
 Makes one for each colour, and gives this member's. Its ranks follow the keys, and then the ranks in `group`. With one
 colour and one key it is a duplicate.
 */
int weft_group_split(struct weft_worker *worker,
                     struct weft_group *group,
                     uint32_t color,
                     int32_t key,
                     struct weft_group **part);

/*
 Frees it here, without waiting for the others. It takes null.
 */
void weft_group_free(struct weft_group *group);

/*
 This member's rank, or 0 for null.
 */
uint32_t weft_group_rank(const struct weft_group *group);

/*
 The number of members, or 0 for null.
 */
uint32_t weft_group_size(const struct weft_group *group);

/*
 Stores a member's rank in the job, which messages take.
 */
int weft_group_member(const struct weft_group *group, uint32_t member, uint32_t *rank);

/*
 Sends a message. It matches only receives with the same context, which is any number that the caller likes.
 */
int weft_send(struct weft_worker *worker,
              const void *bytes,
              size_t length,
              uint32_t to,
              uint32_t context,
              int32_t tag,
              int mode);

/*
 Begins a send. The bytes must stay as they are until the request has ended.
 */
int weft_isend(struct weft_worker *worker,
               const void *bytes,
               size_t length,
               uint32_t to,
               uint32_t context,
               int32_t tag,
               int mode,
               weft_request *request);

/*
 Begins a send of what a callback packs.
 */
int weft_isend_packed(struct weft_worker *worker,
                      const struct weft_packer *packer,
                      uint32_t to,
                      uint32_t context,
                      int32_t tag,
                      int mode,
                      weft_request *request);

/*
 Receives into the start of a buffer.
 */
int weft_recv(struct weft_worker *worker,
              void *buffer,
              size_t length,
              uint32_t from,
              uint32_t context,
              int32_t tag,
              struct weft_status *status);

/*
 Begins a receive. The buffer must be left alone until the request has ended.
 */
int weft_irecv(struct weft_worker *worker,
               void *buffer,
               size_t length,
               uint32_t from,
               uint32_t context,
               int32_t tag,
               weft_request *request);

/*
 Begins a receive that a callback unpacks.
 */
int weft_irecv_packed(struct weft_worker *worker,
                      const struct weft_packer *packer,
                      uint32_t from,
                      uint32_t context,
                      int32_t tag,
                      weft_request *request);

/*
 Receives the message that a probe has taken.
 */
int weft_mrecv(struct weft_worker *worker,
               void *buffer,
               size_t length,
               weft_message message,
               struct weft_status *status);

/*
 Begins to do so. The buffer must be left alone until the request has ended.
 */
int weft_imrecv(struct weft_worker *worker, void *buffer, size_t length, weft_message message, weft_request *request);

/*
 The same through a callback.
 */
int weft_imrecv_packed(struct weft_worker *worker,
                       const struct weft_packer *packer,
                       weft_message message,
                       weft_request *request);

/*
 Waits for a message and describes it. Unless `message` is null, it also takes it out of matching.
 */
int weft_probe(struct weft_worker *worker,
               uint32_t from,
               uint32_t context,
               int32_t tag,
               weft_message *message,
               struct weft_status *status);

/*
 The same without waiting. It gives WEFT_NOT_YET if there is none.
 */
int weft_iprobe(struct weft_worker *worker,
                uint32_t from,
                uint32_t context,
                int32_t tag,
                weft_message *message,
                struct weft_status *status);

/*
 Drops the messages that wait on a context, so that its number can be used afresh.
 */
int weft_forget_context(struct weft_worker *worker, uint32_t context);

/*
 Waits for a request to end.
 */
int weft_wait(struct weft_worker *worker, weft_request request, struct weft_status *status);

/*
 Waits for one of several requests to end, and stores its index. Null ones among them are passed over.
 */
int weft_wait_any(struct weft_worker *worker,
                  const weft_request *requests,
                  size_t count,
                  size_t *index,
                  struct weft_status *status);

/*
 Waits until some of several requests are complete, and stores their indices and how many they are. weft_wait then ends
 each of those at once. Null ones are passed over. It gives WEFT_NOT_YET after `timeout_ms`, unless that is negative.
 */
int weft_wait_some(struct weft_worker *worker,
                   const weft_request *requests,
                   size_t count,
                   int64_t timeout_ms,
                   size_t *indices,
                   size_t *found);

/*
 Makes progress, and ends the request if it is complete. Otherwise it gives WEFT_NOT_YET.
 */
int weft_test(struct weft_worker *worker, weft_request request, struct weft_status *status);

/*
 Asks a request to end early. Unless it had matched, waiting for it gives WEFT_ERR_CANCELLED.
 */
int weft_cancel(struct weft_worker *worker, weft_request request);

/*
 Makes a window, together with every other rank. `*base` is memory of the caller's, which must last until the
 window is freed. If it is null, it becomes zeroed memory of Weftline's, which the ranks of one host reach faster.
 */
int weft_window_new(struct weft_worker *worker, void **base, size_t length, struct weft_window **window);

/*
 Frees it once every rank has called this. After WEFT_ERR_PEER it is freed too.
 */
int weft_window_free(struct weft_worker *worker, struct weft_window *window);

/*
 Locks one rank's memory. Across hosts the lock travels with the first operation, so this may return before it is held.
 */
int weft_window_lock(struct weft_worker *worker, const struct weft_window *window, uint32_t rank, int mode);

/*
 Unlocks it once the operations on it have taken effect.
 */
int weft_window_unlock(struct weft_worker *worker, const struct weft_window *window, uint32_t rank);

/*
 Returns once the operations on a rank have taken effect.
 */
int weft_window_flush(struct weft_worker *worker, const struct weft_window *window, uint32_t rank);

/*
 Returns once every rank has called it, and all their operations have taken effect.
 */
int weft_window_fence(struct weft_worker *worker, const struct weft_window *window);

/*
 Starts to write to a rank's memory.
 */
int weft_put(struct weft_worker *worker,
             const struct weft_window *window,
             uint32_t rank,
             size_t offset,
             const void *source,
             size_t length);

/*
 Starts to read from it.
 */
int weft_get(struct weft_worker *worker,
             const struct weft_window *window,
             uint32_t rank,
             size_t offset,
             void *result,
             size_t length);

/*
 Starts to combine `count` elements into a rank's, each atomically and in the order of the calls. `result` gets what
 they were before. It may be null, or else `source` may, which makes this an atomic read.
 */
int weft_accumulate(struct weft_worker *worker,
                    const struct weft_window *window,
                    uint32_t rank,
                    size_t offset,
                    int operation,
                    int datatype,
                    const void *source,
                    void *result,
                    size_t count);

/*
 Starts to make a word `desired` if it is `expected`, in the same way. `result` gets what it was before.
 */
int weft_compare_and_swap(struct weft_worker *worker,
                          const struct weft_window *window,
                          uint32_t rank,
                          size_t offset,
                          uint64_t expected,
                          uint64_t desired,
                          uint64_t *result);

/*
 Joins the job that a launcher started, or makes a job of one. The settings may be null.
 */
int weft_join(const struct weft_config *config, struct weft_worker **worker);

/*
 Opens the transports for a worker that its peers will know by this rank.
 */
int weft_worker_new(const struct weft_context *context, uint32_t rank, struct weft_worker **worker);

/*
 Cancels the receives, waits for the sends, and frees the worker. After an error it is still open.
 */
int weft_worker_close(struct weft_worker *worker);

/*
 The worker's rank, or WEFT_ANY_RANK for null.
 */
uint32_t weft_rank(const struct weft_worker *worker);

/*
 The number of ranks in the job, or 0 unless the worker came from weft_join.
 */
uint32_t weft_size(const struct weft_worker *worker);

/*
 The worker's context, which is lent for as long as the worker is open. It is null for null.
 */
const struct weft_context *weft_worker_context(const struct weft_worker *worker);

/*
 Lends the bytes that peers need, for as long as the worker is open. They hold keys: keep them within the job.
 */
int weft_worker_address(const struct weft_worker *worker, const void **address, size_t *length);

/*
 Makes a peer known, and stores its rank unless that is null. It is connected on first use.
 */
int weft_add_peer(struct weft_worker *worker, const void *address, size_t length, uint32_t *rank);

/*
 Moves messages on without waiting. It gives WEFT_NOT_YET if nothing happened.
 */
int weft_progress(struct weft_worker *worker);

/*
 Returns once every rank of a joined job has called it.
 */
int weft_barrier(struct weft_worker *worker);

/*
 Hands out the paths to a peer and the reasons for them, as one pair of weftline explain --json.
 */
int weft_explain(struct weft_worker *worker, uint32_t peer, const char **json);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* WEFTLINE_H */
