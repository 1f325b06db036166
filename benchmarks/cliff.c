/* The C baseline: SARSA on cliff walking, with α = 0.5, ε = 0.1 and γ = 1, on one core.
 *
 *     cc -O3 -march=native cliff.c -o cliff && ./cliff
 *
 * Each line of output is a name, million steps per second of CPU time, and the mean reward per step.
 *   plain   one run after another, in scalar code
 *   vector  four runs take turns, and AVX2 finds a row's best actions (left out on other processors)
 * Neither keeps learning curves or visit counts.
 */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#if defined(__AVX2__) && defined(__BMI2__)
#include <immintrin.h>
#define HAS_VECTORS
#endif

#define INLINE static inline __attribute__((always_inline))
#define ROWS 4
#define COLUMNS 12
#define CELLS (ROWS * COLUMNS)
#define MOVES 4
#define RUNS 2048
#define STEPS 15000
#define ALPHA 0.5
#define EPSILON 0.1

static const int START = CELLS - COLUMNS, GOAL = CELLS - 1;

/* The model, by cell * MOVES + move. */
static struct {
    double reward[CELLS * MOVES];
    int next_cell[CELLS * MOVES];
    bool terminated[CELLS * MOVES];
} model;

typedef struct {
    double q[CELLS * MOVES];
    uint64_t counter;
    int pair;
} Run;

/* Picks a best action of a row of Q, evenly among ties. */
typedef int Argmax(const double *row, uint32_t noise);

static void build_model(void) {
    for (int cell = 0; cell < CELLS; cell++) {
        int row = cell / COLUMNS, column = cell % COLUMNS;
        int reached[MOVES] = {
            row > 0 ? cell - COLUMNS : cell,
            column < COLUMNS - 1 ? cell + 1 : cell,
            row < ROWS - 1 ? cell + COLUMNS : cell,
            column > 0 ? cell - 1 : cell,
        };
        for (int move = 0; move < MOVES; move++) {
            int pair = cell * MOVES + move, next = reached[move];
            bool cliff = START < next && next < GOAL;
            model.reward[pair] = cliff ? -100 : -1;
            model.next_cell[pair] = cliff ? START : next;
            model.terminated[pair] = next == GOAL;
        }
    }
}

/* SplitMix64 (Steele, Lea and Flood, 2014), which tdlab uses too. */
INLINE uint64_t mix(uint64_t x) {
    x ^= x >> 30, x *= 0xBF58476D1CE4E5B9;
    x ^= x >> 27, x *= 0x94D049BB133111EB;
    return x ^ x >> 31;
}

INLINE uint64_t draw(Run *run) { return mix(run->counter += 0x9E3779B97F4A7C15); }

INLINE int uniform(uint32_t noise, int count) { return (int)(noise * (uint64_t)count >> 32); }

INLINE int scalar_argmax(const double *row, uint32_t noise) {
    int first = 0, count = 0;
    double highest = row[0];
    for (int move = 1; move < MOVES; move++)
        if (highest < row[move]) {
            highest = row[move];
            first = move;
        }
    for (int move = 0; move < MOVES; move++) count += row[move] == highest;
    if (count == 1) return first;
    int move = first;
    for (int passed = uniform(noise, count); passed > 0; passed -= row[move] == highest) move++;
    return move;
}

#ifdef HAS_VECTORS
INLINE int vector_argmax(const double *row, uint32_t noise) {
    __m256d values = _mm256_loadu_pd(row);
    __m256d of_pairs = _mm256_max_pd(values, _mm256_shuffle_pd(values, values, 0x5));
    __m256d of_all = _mm256_max_pd(of_pairs, _mm256_permute2f128_pd(of_pairs, of_pairs, 0x1));
    uint32_t best = _mm256_movemask_pd(_mm256_cmp_pd(values, of_all, _CMP_GE_OQ));
    if (_blsr_u32(best)) best = _pdep_u32(1u << uniform(noise, _mm_popcnt_u32(best)), best);
    return _tzcnt_u32(best);
}
#endif

/* Takes one step and learns from it. Returns the reward. */
INLINE double sarsa_step(Run *run, Argmax argmax) {
    int pair = run->pair, row = MOVES * (model.terminated[pair] ? START : model.next_cell[pair]);
    uint64_t noise = draw(run);
    bool explores = noise >> 32 < (uint64_t)(EPSILON * 0x1p32);
    run->pair = row + (explores ? uniform(noise, MOVES) : argmax(&run->q[row], noise));
    double bootstrap = model.terminated[pair] ? 0 : run->q[run->pair];
    run->q[pair] += ALPHA * (model.reward[pair] + bootstrap - run->q[pair]);
    return model.reward[pair];
}

INLINE void report(const char *name, Argmax argmax, int together) {
    double earned = 0;
    clock_t before = clock();
    for (int first = 0; first < RUNS; first += together) {
        Run runs[4];
        for (int i = 0; i < together; i++) {
            runs[i] = (Run){.counter = mix(first + i + 1)};
            runs[i].pair = START * MOVES + uniform(draw(&runs[i]), MOVES);
        }
        for (int step = 0; step < STEPS; step++)
            for (int i = 0; i < together; i++) earned += sarsa_step(&runs[i], argmax);
    }
    double microseconds = 1e6 * (clock() - before) / CLOCKS_PER_SEC, steps = 1.0 * RUNS * STEPS;
    printf("%s %.1f %.3f\n", name, steps / microseconds, earned / steps);
}

int main(void) {
    build_model();
    report("plain", scalar_argmax, 1);
#ifdef HAS_VECTORS
    report("vector", vector_argmax, 4);
#endif
    return 0;
}
