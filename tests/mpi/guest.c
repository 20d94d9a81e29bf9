/* guest        2 ranks; link with -lm
 *
 * The library is a guest in the program's process. Floating-point traps are on, as under gfortran's -ffpe-trap,
 * and so is a timer whose signal interrupts system calls. Messages of every size must change nothing of the
 * process's state. Prints "ok". */
#include "stress.h"
#include <errno.h>
#include <fenv.h>
#include <locale.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>

enum { LARGEST = 1 << 20, SIGNALS = 32, TRAPS = FE_ALL_EXCEPT };

typedef struct {
    void (*handlers[SIGNALS])(int);
    sigset_t blocked;
    mode_t mask;
    char locale[256];
} state;

static void on_signal(int signal) { (void)signal; }

static void observe(state *s) {
    struct sigaction action;
    memset(s, 0, sizeof *s);
    for (int signal = 1; signal < SIGNALS; signal++) sigaction(signal, NULL, &action), s->handlers[signal] = action.sa_handler;
    sigprocmask(SIG_BLOCK, NULL, &s->blocked);
    umask(s->mask = umask(0));
    snprintf(s->locale, sizeof s->locale, "%s", setlocale(LC_ALL, NULL));
}

static void require_same(const state *before, const char *when) {
    state now;
    observe(&now);
    for (int signal = 1; signal < SIGNALS; signal++) {
        REQUIRE(now.handlers[signal] == before->handlers[signal], "the handler of signal %d changed %s", signal, when);
        REQUIRE(sigismember(&now.blocked, signal) == sigismember(&before->blocked, signal), "the mask changed %s", when);
    }
    REQUIRE(now.mask == before->mask && !strcmp(now.locale, before->locale), "the umask or the locale changed %s", when);
}

static void exchange(size_t bytes, int turn) {
    static char out[LARGEST], in[LARGEST];
    MPI_Request request;
    fill(out, bytes, turn);
    errno = EDOM;
    MPI_Irecv(in, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &request);
    MPI_Send(out, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(errno == EDOM, "errno became %d", errno);
    REQUIRE(holds(in, bytes, turn), "wrong bytes");
}

int main(int argc, char **argv) {
    state before;
    setlocale(LC_ALL, "C.UTF-8"), umask(027);
    /* Open MPI puts its own handlers where the program has none. */
    for (int signal = 1; signal < SIGNALS; signal++)
        if (signal != SIGFPE && signal != SIGSEGV) sigaction(signal, &(struct sigaction){.sa_handler = on_signal}, NULL);
    observe(&before);
    start(&argc, &argv, MPI_THREAD_SINGLE, 2);
    before.handlers[SIGFPE] = signal(SIGFPE, SIG_DFL), signal(SIGFPE, before.handlers[SIGFPE]);
    before.handlers[SIGSEGV] = signal(SIGSEGV, SIG_DFL), signal(SIGSEGV, before.handlers[SIGSEGV]);
    require_same(&before, "in MPI_Init");

    feclearexcept(FE_ALL_EXCEPT), feenableexcept(TRAPS), fesetround(FE_UPWARD);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    for (size_t bytes = 1; bytes <= LARGEST; bytes *= 4)
        for (int turn = 0; turn < 100; turn++) exchange(bytes, turn);
    if (rank == 0) pause_ms(50);
    exchange(8, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    REQUIRE(!fetestexcept(FE_ALL_EXCEPT) && fegetexcept() == TRAPS && fegetround() == FE_UPWARD, "the floating-point state changed");
    require_same(&before, "during messages");

    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
