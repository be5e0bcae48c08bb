/* Lines marked with a letter are in the slice of the variable of that name, and no others are. */
volatile int seed = 3;
int a, b, c, d, e, f, g, h;

/* It restores a register as code with frame pointers does. It has no lines, like a library. */
void borrow(void);
__asm__(".pushsection .text.borrow, \"ax\"\n"
        "borrow: push %rbp; mov %rsp, %rbp; push %rbx; sub $8, %rsp; xor %ebx, %ebx\n"
        "mov -8(%rbp), %rbx; xor %eax, %eax; leave; ret\n"
        ".popsection");

int main(void)
{
    register int kept __asm__("rbx") = seed * 23; // a
    borrow();
    a = kept + seed; // a
    return 0;
}
