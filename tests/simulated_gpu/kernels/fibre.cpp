#include "tests/simulated_gpu/kernels/fibre.h"

#ifdef GPURUN_X86_FIBRES
// Pushes the registers that a callee must preserve, changes stack, and pops the other fibre's.
extern "C" void gpurun_switch_stack(void** save, void* resume);
asm(R"(
  .pushsection .text
  .globl gpurun_switch_stack
  .hidden gpurun_switch_stack
  .type gpurun_switch_stack, @function
gpurun_switch_stack:
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
  .size gpurun_switch_stack, . - gpurun_switch_stack
  .popsection
)");
#endif

namespace gpurun::simulated_driver {

#ifdef GPURUN_X86_FIBRES

void Fibre::prepare(std::span<std::byte> stack, void (*entry)()) {
  // From the top, which is 16-byte aligned: a null return address, `entry`, and six registers.
  auto* top = reinterpret_cast<void**>(stack.data() + stack.size());
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(entry);
  stack_pointer_ = static_cast<void*>(top - 8);
}

void Fibre::switch_to(Fibre& next) { gpurun_switch_stack(&stack_pointer_, next.stack_pointer_); }

#else

void Fibre::prepare(std::span<std::byte> stack, void (*entry)()) {
  getcontext(&context_);
  context_.uc_stack.ss_sp = stack.data();
  context_.uc_stack.ss_size = stack.size();
  makecontext(&context_, entry, 0);
}

void Fibre::switch_to(Fibre& next) { swapcontext(&context_, &next.context_); }

#endif

}  // namespace gpurun::simulated_driver
