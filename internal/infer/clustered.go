package infer

// Clustered reports whether the breaches, in order of issue, are bunched beyond
// chance. It looks for too many neighbours and for a stretch that is too dense.
// Both tests are exact given the number of breaches, so independent requests
// raise it in at most 1% of runs.
func Clustered(past []bool) bool {
	const alphaEach = 0.005
	n := len(past)
	before := make([]int, n+1) // breaches before each position
	neighbours := 0
	for i, p := range past {
		before[i+1] = before[i]
		if p {
			before[i+1]++
			if i > 0 && past[i-1] {
				neighbours++
			}
		}
	}
	k := before[n]
	if k < 2 || k == n {
		return false
	}
	// The runs test: the number of neighbouring pairs is hypergeometric.
	if drawnAtLeast(neighbours, n, k-1, k) <= alphaEach {
		return true
	}

	var widths []int
	for w := n / 2; w >= 4; w /= 2 {
		widths = append(widths, w)
	}
	for _, w := range widths {
		densest, windows := k-before[n-w], 1
		for i := 0; i+w < n; i += w / 2 {
			densest = max(densest, before[i+w]-before[i])
			windows++
		}
		if drawnAtLeast(densest, n, k, w)*float64(windows)*float64(len(widths)) <= alphaEach {
			return true
		}
	}
	return false
}
