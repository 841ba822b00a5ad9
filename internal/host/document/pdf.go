package document

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/enums"
	pdferrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/structs"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

// scanTextBytes is the most text that a scan is taken to have. Scanners add a stamp or a page number.
const scanTextBytes = 200

// pdfFile is an open PDF. Nothing is closed, because the child ends after one request.
type pdfFile struct {
	pdfium.Pdfium
	document references.FPDF_DOCUMENT
	form     references.FPDF_FORMHANDLE
	asImages bool
}

func readPDF(req request) (Content, error) {
	library, err := loadPDFium(req.CacheDir)
	if err != nil && req.CacheDir != "" {
		// A damaged cache or a full disk costs time, but must not make every PDF unreadable.
		_ = os.RemoveAll(pdfCache(req.CacheDir))
		library, err = loadPDFium("")
	}
	if err != nil {
		return Content{}, fmt.Errorf("the PDF library could not be loaded: %w", err)
	}
	opened, err := library.OpenDocument(&requests.OpenDocument{File: &req.Data})
	if errors.Is(err, pdferrors.ErrPassword) || errors.Is(err, pdferrors.ErrSecurity) {
		return Content{}, errEncrypted
	} else if err != nil {
		return Content{}, damaged("PDF", err)
	}
	count, err := library.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: opened.Document})
	if err != nil {
		return Content{}, damaged("PDF", err)
	}
	form, err := library.FPDFDOC_InitFormFillEnvironment(&requests.FPDFDOC_InitFormFillEnvironment{Document: opened.Document, FormFillInfo: noViewer()})
	if err != nil {
		return Content{}, damaged("PDF", err)
	}
	return selectPages("page", count.PageCount, req.Options, pdfFile{library, opened.Document, form.FormHandle, req.Options.AsImages}.page)
}

// noViewer returns the callbacks that PDFium requires before it reads a form. They serve a window
// in which a person fills the form in, so here they do nothing.
func noViewer() structs.FPDF_FORMFILLINFO {
	return structs.FPDF_FORMFILLINFO{
		FFI_Invalidate:         func(references.FPDF_PAGE, float64, float64, float64, float64) {},
		FFI_SetCursor:          func(enums.FXCT) {},
		FFI_SetTimer:           func(int, func(int)) int { return 0 },
		FFI_KillTimer:          func(int) {},
		FFI_GetLocalTime:       func() (none structs.FPDF_SYSTEMTIME) { return none },
		FFI_GetPage:            func(references.FPDF_DOCUMENT, int) *references.FPDF_PAGE { return nil },
		FFI_GetRotation:        func(references.FPDF_PAGE) enums.FPDF_PAGE_ROTATION { return enums.FPDF_PAGE_ROTATION_NONE },
		FFI_ExecuteNamedAction: func(string) {},
	}
}

func pdfCache(cacheDir string) string { return filepath.Join(cacheDir, "pdfium") }

// loadPDFium starts PDFium as WebAssembly, with no access to any file.
func loadPDFium(cacheDir string) (pdfium.Pdfium, error) {
	const memoryPages = 512 << 20 / (64 << 10)
	config := wazero.NewRuntimeConfig().
		WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling).
		WithMemoryLimitPages(memoryPages)
	if cacheDir != "" {
		cache, err := wazero.NewCompilationCacheWithDir(pdfCache(cacheDir))
		if err != nil {
			return nil, err
		}
		config = config.WithCompilationCache(cache)
	}
	ctx := experimental.WithCompilationWorkers(context.Background(), min(4, runtime.GOMAXPROCS(0)))
	pool, err := webassembly.Init(webassembly.Config{
		Context: ctx, MaxTotal: 1, RuntimeConfig: config, FSConfig: wazero.NewFSConfig(), Stdout: io.Discard, Stderr: io.Discard,
	})
	if err != nil {
		return nil, err
	}
	return pool.GetInstanceWithContext(ctx)
}

// page returns a page's text. It adds the page as an image if the text cannot be all that it shows.
func (f pdfFile) page(number int) (Content, error) {
	page := requests.Page{ByIndex: &requests.PageByIndex{Document: f.document, Index: number - 1}}
	extracted, err := f.GetPageText(&requests.GetPageText{Page: page})
	if err != nil {
		return Content{}, err
	}
	// PDFium marks a hyphen at the end of a line with U+FFFE or U+0002.
	text := strings.NewReplacer("\r\n", "\n", "\uFFFE", "-", "\x02", "-", "\x00", "").Replace(strings.TrimSpace(extracted.Text))
	objects, hasPicture, err := f.objects(page)
	if err != nil {
		return Content{}, err
	}
	isScan := text == "" && objects > 0 || hasPicture && len(text) <= scanTextBytes
	notes, err := f.annotations(page)
	if err != nil {
		return Content{}, err
	}
	text += notes
	switch {
	case isScan || f.asImages:
		data, err := f.render(page)
		return Content{Text: text + "\n[this page is shown as an image]", Images: []Image{{Label: fmt.Sprintf("page %d", number), Data: data}}}, err
	case hasPicture:
		text += "\n[this page has pictures, which as_images shows]"
	case text == "":
		text = "(blank)"
	}
	return Content{Text: text}, nil
}

// objects counts what is drawn on a page. A form object counts as a picture, since it may hold one.
func (f pdfFile) objects(page requests.Page) (count int, hasPicture bool, err error) {
	counted, err := f.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: page})
	if err != nil {
		return 0, false, err
	}
	for i := range counted.Count {
		object, err := f.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: page, Index: i})
		if err != nil {
			return 0, false, err
		}
		kind, err := f.FPDFPageObj_GetType(&requests.FPDFPageObj_GetType{PageObject: object.PageObject})
		if err != nil {
			return 0, false, err
		}
		if kind.Type == enums.FPDF_PAGEOBJ_IMAGE || kind.Type == enums.FPDF_PAGEOBJ_FORM {
			return counted.Count, true, nil
		}
	}
	return counted.Count, false, nil
}

// annotations returns a line for each filled-in field and each comment, which a page's text lacks.
func (f pdfFile) annotations(page requests.Page) (string, error) {
	counted, err := f.FPDFPage_GetAnnotCount(&requests.FPDFPage_GetAnnotCount{Page: page})
	if err != nil {
		return "", err
	}
	var lines strings.Builder
	for i := range counted.Count {
		found, err := f.FPDFPage_GetAnnot(&requests.FPDFPage_GetAnnot{Page: page, Index: i})
		if err != nil {
			continue // the list may have null entries
		}
		get := func(key string) string {
			value, err := f.FPDFAnnot_GetStringValue(&requests.FPDFAnnot_GetStringValue{Annotation: found.Annotation, Key: key})
			if err != nil {
				return "" // the annotation lacks the key
			}
			return value.Value
		}
		switch kind := get("Subtype"); {
		case kind == "Widget":
			lines.WriteString(f.field(found.Annotation))
		case kind != "Link" && kind != "Popup" && get("Contents") != "":
			fmt.Fprintf(&lines, "\n[comment: %s]", get("Contents"))
		}
	}
	return lines.String(), nil
}

// field returns a line with a form field's name and value, or "" if it has no value.
func (f pdfFile) field(widget references.FPDF_ANNOTATION) string {
	name, nameErr := f.FPDFAnnot_GetFormFieldName(&requests.FPDFAnnot_GetFormFieldName{FormHandle: f.form, Annotation: widget})
	value, valueErr := f.FPDFAnnot_GetFormFieldValue(&requests.FPDFAnnot_GetFormFieldValue{FormHandle: f.form, Annotation: widget})
	if nameErr != nil || valueErr != nil || value.FormFieldValue == "" {
		return ""
	}
	return fmt.Sprintf("\n[field %s: %s]", name.FormFieldName, value.FormFieldValue)
}

func (f pdfFile) render(page requests.Page) ([]byte, error) {
	rendered, err := f.RenderPageInPixels(&requests.RenderPageInPixels{
		Page: page, Width: maxSide, Height: maxSide, RenderFlags: enums.FPDF_RENDER_FLAG_ANNOT, RenderForm: true, Document: &f.document,
	})
	if err != nil {
		return nil, err
	}
	defer rendered.Cleanup()
	return encodeImage(rendered.Result.RenderedImage, false)
}
