// Package recipes shows, in its tests, code that virtual time cannot run as it is, and what to do about it.
package recipes
