// Preloaded, this makes lavapipe treat floats as Metal does: LLVM compiles its shaders with every fast-maths flag,
// and its threads flush subnormals. For x86-64 Linux.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <xmmintrin.h>

enum { FLUSH_RESULTS = 0x8000, FLUSH_INPUTS = 0x40 };

// The driver is loaded privately, so its LLVM can be found only through the driver's own handle.
static void *from_llvm(void *caller, const char *name) {
  Dl_info driver;
  dladdr(caller, &driver);
  return dlsym(dlopen(driver.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
}

#define FIND(variable, name) variable = variable ? variable : from_llvm(__builtin_return_address(0), name)

// A builder gives a constant where it can, and only an instruction has flags.
#define WITH_FAST_MATHS(name, parameters, arguments)             \
  void *name parameters {                                        \
    static void *(*build)parameters, *(*is_instruction)(void *); \
    static void (*set_fast)(void *, bool);                       \
    FIND(build, #name);                                          \
    FIND(is_instruction, "LLVMIsAInstruction");                  \
    FIND(set_fast, "_ZN4llvm11Instruction7setFastEb");           \
    void *value = build arguments;                               \
    if (is_instruction(value)) set_fast(value, true);            \
    return value;                                                \
  }
#define ARITHMETIC(name) WITH_FAST_MATHS(name, (void *at, void *a, void *b, const char *label), (at, a, b, label))

ARITHMETIC(LLVMBuildFAdd)
ARITHMETIC(LLVMBuildFSub)
ARITHMETIC(LLVMBuildFMul)
ARITHMETIC(LLVMBuildFDiv)
WITH_FAST_MATHS(LLVMBuildFCmp, (void *at, int test, void *a, void *b, const char *label), (at, test, a, b, label))

// A thread starts with the modes of its parent. Those that compute the references must keep theirs.
int pthread_create(pthread_t *thread, const pthread_attr_t *options, void *(*start)(void *), void *argument) {
  __typeof__(pthread_create) *create = dlsym(RTLD_NEXT, "pthread_create");
  const unsigned modes = _mm_getcsr();
  Dl_info owner;
  if (dladdr(start, &owner) && strstr(owner.dli_fname, "vulkan_lvp")) _mm_setcsr(modes | FLUSH_RESULTS | FLUSH_INPUTS);
  const int status = create(thread, options, start, argument);
  _mm_setcsr(modes);
  return status;
}
