// Package layers holds only a test, of which of this module's packages may import which.
package layers
