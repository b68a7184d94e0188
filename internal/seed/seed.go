// Package seed derives independent random streams from keys, so that a draw
// never depends on the order in which goroutines ran.
package seed

import "math/rand/v2"

// Mix folds keys into one well-spread value. Stored baselines depend on its exact output.
func Mix(keys ...uint64) uint64 {
	var h uint64
	for _, k := range keys {
		// The SplitMix64 step.
		h = (h ^ k) + 0x9e3779b97f4a7c15
		h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
		h = (h ^ h>>27) * 0x94d049bb133111eb
		h ^= h >> 31
	}
	return h
}

// Rand returns the stream that belongs to keys.
func Rand(keys ...uint64) *rand.Rand {
	h := Mix(keys...)
	return rand.New(rand.NewPCG(h, Mix(h)))
}
