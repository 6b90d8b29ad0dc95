/* Makes this thread take subnormals for zero, as many a GPU does, or stop that. It resets the rounding mode. */
static inline void flush_subnormals(int flush)
{
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(flush ? 0x9fc0 : 0x1f80);
#else
    __asm__ volatile("msr fpcr, %0" : : "r"((unsigned long)flush << 24));
#endif
}
