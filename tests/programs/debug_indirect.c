// cflags: -fno-builtin
/* Calls functions that the loader picks for the processor. */
#include <string.h>
#include <time.h>

int main(void)
{
    char copy[16];
    memcpy(copy, "seven 7", 8);
    return strlen(copy) != 7 || time(NULL) < 0;
}
