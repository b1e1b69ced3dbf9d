/* The twin of ../ranks/random.go. */

static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static uint64_t weyl;

static int below(int n) { return (unsigned __int128)mix(weyl += 0x9e3779b97f4a7c15) * n >> 64; }
