"""How kernels are run: threads, the schedule, and autograd's view of them."""
