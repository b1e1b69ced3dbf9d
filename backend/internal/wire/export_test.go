package wire

// Families has a zero frame of each family.
var Families = []any{
	frame{}, header{}, accessFrame{}, atomicFrame{}, defineFrame{}, faultFrame{},
	messageFrame{}, ctsFrame{}, dataFrame{}, creditFrame{}, callFrame{}, holdFrame{}, groupFrame{}, abortFrame{},
}

// FrameSize is that of any frame, without its payload.
const FrameSize = frameSize

// Summary is what the tests compare of a frame.
type Summary struct {
	Kind          string
	Length        int
	Offset, Count int // of a put or a get
	WantsAck      bool
}

// Summarize describes the frames of a stream.
func Summarize(stream []byte) (frames []Summary) {
	names := map[kind]string{
		putKind: "put", getKind: "get", flushKind: "flush", defineKind: "define", replyKind: "reply", faultKind: "fault",
		eagerKind: "eager", rtsKind: "RTS", ctsKind: "CTS", dataKind: "data",
	}
	for len(stream) > 0 {
		f := frameAt(stream)
		s := Summary{Kind: names[f.kind], Length: int(f.length), WantsAck: f.flags&wantsAck != 0}
		if f.kind == putKind || f.kind == getKind {
			s.Offset, s.Count = as[accessFrame](f).offset, as[accessFrame](f).count
		}
		frames, stream = append(frames, s), stream[frameSize+s.Length:]
	}
	return frames
}
