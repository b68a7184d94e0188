// Package turn lets the mock wait for its turn in a simulation, without depending on package testing.
package turn

import "context"

type key struct{}

// With returns a context that carries pass, which holds its caller back until all else at
// this instant has happened. Callers with lower numbers go first.
func With(ctx context.Context, pass func(number int)) context.Context {
	return context.WithValue(ctx, key{}, pass)
}

// Wait calls the function that ctx carries, if there is one.
func Wait(ctx context.Context, number int) {
	if pass, ok := ctx.Value(key{}).(func(int)); ok {
		pass(number)
	}
}
