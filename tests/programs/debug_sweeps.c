/* Few instructions that touch many lines, so that its intervals weigh about 220 MB. */
enum { LINES = 1 << 15 };

volatile char lines[LINES][64];
volatile int sweeps;

__attribute__((noipa)) void swept(int sweep)
{
    lines[0][0] = (char)sweep;
}

int main(void)
{
    for (int sweep = 1; sweep <= 100; sweep++) {
        for (int i = 0; i < LINES; i++)
            lines[i][1]++;
        swept(sweep);
        sweeps = sweep;
    }
    return 0;
}
