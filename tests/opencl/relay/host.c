/* relay COMMAND...: runs the command, and makes the calls of the driver.c within it. */
#include <dlfcn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol.h"

typedef int64_t word;

int main(int count, char** words) {
  int ends[2], status = 0;
  dup2(memfd_create("relay", 0), RELAY_MEMORY_FILE);
  if (count < 2 || ftruncate(RELAY_MEMORY_FILE, RELAY_BYTES) != 0 ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return 1;
  }
  if (fork() == 0) {
    dup2(ends[1], RELAY_SOCKET);
    return execvp(words[1], words + 1);
  }
  close(ends[1]);
  relay_call* call = relay_map();
  void* driver = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (!call || !driver) return 1;
  for (char signal = 0; read(ends[0], &signal, 1) == 1;) {
    word (*function)(word, word, word, word, word, word, word, word, word, word) = NULL;
    *(void**)&function = dlsym(driver, call->function);
    const word* a = call->arguments;
    call->result = function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
    if (write(ends[0], &signal, 1) != 1) break;
  }
  wait(&status);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
