//go:build ofi && cgo && linux

package fabric

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// rxm makes its completion queue 128 entries long for each peer in its universe, and refuses to open if the card can't hold that.
// With a shared receive queue the entries are bounded by an endpoint's contexts, and not by its peers. A universe in this range holds those, on any card.
const smallestUniverse, largestUniverse = 8, 64

// defaults are libfabric's settings, unless the user has others. UseSRX is the user's FI_OFI_RXM_USE_SRX.
func defaults(jobSize int, useSRX string) map[string]string {
	settings := map[string]string{
		// Otherwise rxm locks 2 MiB more for each peer, and gives a receive buffer back to a connection that it has freed.
		"FI_OFI_RXM_USE_SRX": "1",
		// Go gives pages back by raw system calls, which the cache's hooks in libc don't see.
		"FI_MR_CACHE_MAX_COUNT": "0",
		// A host's ranks have Oriel's shared memory, and EFA's would only add files and signal handlers.
		"FI_EFA_ENABLE_SHM_TRANSFER": "0",
		// PSM would install signal handlers that can't run on a goroutine's stack.
		"IPATH_NO_BACKTRACE": "1",
		// It would bind a thread to one core, and every thread that Go starts from that one.
		"HFI_NO_CPUAFFINITY": "1", "PSM3_NO_CPUAFFINITY": "1",
	}
	universe := max(jobSize, smallestUniverse)
	if !slices.Contains([]string{"0", "false", "no", "off"}, strings.ToLower(useSRX)) {
		universe = min(universe, largestUniverse)
		settings["FI_OFI_RXM_MSG_RX_SIZE"] = "512" // rxm would post 4,096 buffers of 16 KiB to the shared queue
	}
	settings["FI_UNIVERSE_SIZE"] = strconv.Itoa(universe)
	return settings
}

// jobDefaults are the settings that a provider reads each time that it opens a domain.
func jobDefaults(secret []byte) map[string]string {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("FI_OPX_UUID"))
	// opx tells jobs apart by 32 hexadecimal digits, which all ranks of one must share.
	return map[string]string{"FI_OPX_UUID": hex.EncodeToString(mac.Sum(nil)[:16])}
}
