// C = A x B, where each PE starts with its own rows of A, and has its own columns of B and C.
// Every size is a multiple of TILE, and a block is TILE x TILE threads.
//
// A band is TILE rows of A. Band i has arrived when arrived[i] is 1.
__global__ void __launch_bounds__(TILE * TILE)
    gather_and_multiply(float* a, const float* b, float* c, int* arrived, int rows_per_pe, int depth, int columns) {
  using namespace oriel;
  int own_bands = rows_per_pe / TILE, first_band = my_pe() * own_bands, bands = n_pes() * own_bands;

  // The all-gather: each block sends some of this PE's bands to some of the others.
  for (int i = blockIdx.x; i < own_bands * (n_pes() - 1); i += gridDim.x) {
    int band = first_band + i % own_bands, pe = (my_pe() + 1 + i / own_bands) % n_pes();
    float* rows = a + band * TILE * depth;
    put_signal_block(rows, rows, TILE * depth, &arrived[band], 1, SIGNAL_SET, pe);
  }

  // The product starts with this PE's own bands, so the others travel meanwhile.
  __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
  int y = threadIdx.x / TILE, x = threadIdx.x % TILE, tiles_per_band = columns / TILE;
  for (int tile = blockIdx.x; tile < bands * tiles_per_band; tile += gridDim.x) {
    int turn = tile / tiles_per_band, band = (first_band + turn) % bands;
    if (threadIdx.x == 0 && turn >= own_bands) signal_wait_until(&arrived[band], CMP_EQ, 1);
    __syncthreads();

    int row = band * TILE + y, column = tile % tiles_per_band * TILE + x;
    float sum = 0;
    for (int k = 0; k < depth; k += TILE) {
      tile_a[y][x] = a[row * depth + k + x];
      tile_b[y][x] = b[(k + y) * columns + column];
      __syncthreads();
      for (int j = 0; j < TILE; j++) sum += tile_a[y][j] * tile_b[j][x];
      __syncthreads();
    }
    c[row * columns + column] = sum;
  }
}
