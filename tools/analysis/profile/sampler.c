/* Linked into a runner whose kernels say which stage they are in. A timer samples the main
 * thread's stage, and the counts go to standard error at exit.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

#define MOST_STAGES 32
/* A prime keeps step with no loop. A signal can take 50 microseconds in a virtual machine. */
#define INTERVAL_MICROSECONDS 997

static _Thread_local const char* volatile current = "";
static struct {
  const char* name;
  long samples;
} stages[MOST_STAGES];

int convc_profile_enter(const char* stage) {
  current = stage;
  return 0;
}

static void take_sample(int number) {
  (void)number;
  const char* name = current;
  for (int i = 0; i < MOST_STAGES && name[0] != '\0'; ++i) {
    if (stages[i].name != NULL && stages[i].name != name) continue;
    stages[i].name = name;
    ++stages[i].samples;
    return;
  }
}

__attribute__((constructor)) static void start_sampling(void) {
  const struct sigaction action = {.sa_handler = take_sample, .sa_flags = SA_RESTART};
  const struct itimerval timer = {{0, INTERVAL_MICROSECONDS}, {0, INTERVAL_MICROSECONDS}};
  sigaction(SIGALRM, &action, NULL);
  setitimer(ITIMER_REAL, &timer, NULL);
}

__attribute__((destructor)) static void report_samples(void) {
  for (int i = 0; i < MOST_STAGES && stages[i].name != NULL; ++i) {
    fprintf(stderr, "convc-stage %s %ld\n", stages[i].name, stages[i].samples);
  }
}
