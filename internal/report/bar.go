package report

import (
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// bars is the part of the terminal that the open bars share.
type bars struct {
	container *mpb.Progress
	open      int
}

// Bar shows how far a transfer has come. Without a terminal it does nothing.
type Bar struct {
	out *Output
	bar *mpb.Bar
}

// Bar opens a bar for a transfer of size bytes. The caller must close it.
func (o *Output) Bar(name string, size int64) *Bar {
	if !o.OnTerminal() {
		return &Bar{}
	}
	o.printing.Lock()
	defer o.printing.Unlock()
	if o.bars == nil {
		o.bars = &bars{container: mpb.New(mpb.WithOutput(o.stderr), mpb.WithWidth(30))}
	}
	o.bars.open++
	return &Bar{o, o.bars.container.AddBar(size,
		mpb.PrependDecorators(decor.Name(o.Redact(name), decor.WCSyncSpaceR)),
		mpb.AppendDecorators(decor.CountersKibiByte("% .0f / % .0f"), decor.AverageSpeed(decor.SizeB1024(0), "  % .0f")),
	)}
}

// Write counts p as transferred.
func (b *Bar) Write(p []byte) (int, error) {
	if b.bar != nil {
		b.bar.IncrBy(len(p))
	}
	return len(p), nil
}

// Close leaves the bar on the screen where it stands.
func (b *Bar) Close() {
	if b.bar == nil {
		return
	}
	b.bar.Abort(false)
	b.out.printing.Lock()
	defer b.out.printing.Unlock()
	if b.out.bars.open--; b.out.bars.open == 0 {
		b.out.bars.container.Wait()
		b.out.bars = nil
	}
}
