// Package setting names what a user can set, so that a message spells it as that user would: in Go, or as a flag.
package setting

import (
	"cmp"
	"strings"
	"sync/atomic"
)

// A Name is a setting as Go, the command and the environment spell it. Print it with %v.
type Name struct{ Go, Flag, Env string }

// flags is global because a process is either the command or a Go program, for as long as it lasts.
var flags atomic.Bool

// UseFlags makes every later message speak to a user of the command.
func UseFlags() { flags.Store(true) }

// Either chooses between the two forms of a remedy that is more than a name.
func Either(inGo, inFlags string) string {
	if flags.Load() {
		return inFlags
	}
	return inGo
}

// String spells the setting for this process's user, with its variable if it has one.
func (n Name) String() string {
	name := Either(n.Go, n.Flag)
	if name == "" || n.Env == "" {
		return cmp.Or(name, n.Env)
	}
	return name + " (" + n.Env + ")"
}

// With spells an option with its argument, as in fixtures.TimeUnit(time.Second) or -time-unit 1s.
func (n Name) With(inGo, inFlags string) string {
	return Either(n.Go+"("+inGo+")", strings.TrimSpace(n.Flag+" "+inFlags))
}

// All lists the settings, so that the command can be held to them.
var All []Name

func define(inGo, flag, env string) Name {
	All = append(All, Name{inGo, flag, env})
	return All[len(All)-1]
}
