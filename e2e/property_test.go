package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
)

// isFullRun is set by make chaos, which runs TestChaos* and TestProperty* with their full case counts.
var isFullRun = os.Getenv("GKEUP_CHAOS") == "full"

// getCaseCount returns fullCount under make chaos, and defaultCount otherwise.
func getCaseCount(defaultCount, fullCount int) int {
	if isFullRun {
		return fullCount
	}
	return defaultCount
}

// getSeed returns GKEUP_CHAOS_SEED, and logs it. If that is unset, make test is reproducible, and make chaos searches for new cases.
func getSeed(t *testing.T) uint64 {
	t.Helper()
	defaultSeed := getCaseCount(1, int(rand.Int32()))
	seed := must(strconv.ParseUint(cmp.Or(os.Getenv("GKEUP_CHAOS_SEED"), strconv.Itoa(defaultSeed)), 10, 64))(t)
	t.Logf("GKEUP_CHAOS_SEED=%d", seed)
	return seed
}

// runPropertyCases runs check as caseCount subtests, at most concurrency at a time, and waits for them.
// Each case has its own random source, so the seed and the subtest's name reproduce it.
func runPropertyCases(t *testing.T, caseCount, concurrency int, check func(t *testing.T, random *rand.Rand)) {
	t.Helper()
	seed, cases := getSeed(t), map[string]func(*testing.T){}
	for index := range caseCount {
		cases[fmt.Sprintf("case-%03d", index)] = func(t *testing.T) { check(t, rand.New(rand.NewPCG(seed, uint64(index)))) }
	}
	runConcurrently(t, concurrency, cases)
}

// runConcurrently runs the subtests, at most concurrency at a time regardless of -parallel, and waits for them.
func runConcurrently(t *testing.T, concurrency int, subtests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	semaphore := make(chan struct{}, concurrency)
	for _, name := range slices.Sorted(maps.Keys(subtests)) {
		semaphore <- struct{}{}
		running.Go(func() {
			defer func() { <-semaphore }()
			t.Run(name, subtests[name])
		})
	}
	running.Wait()
}

// pickOne returns a random element of choices.
func pickOne[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// pickSubset returns zero or more elements of choices, in random order.
func pickSubset[T any](random *rand.Rand, choices ...T) []T {
	return shuffleSlice(random, slices.Clone(choices))[:random.IntN(len(choices)+1)]
}

// shuffleSlice shuffles items in place and returns it.
func shuffleSlice[T any](random *rand.Rand, items []T) []T {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
