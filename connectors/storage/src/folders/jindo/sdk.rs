//! A safe face on JindoSDK's C library, which is loaded at run time and never unloaded.
//!
//! Every `unsafe` block rests on the same facts: the signatures below are those of the SDK's headers (6.x), each
//! pointer passed is one that the SDK made and has not yet freed, and each string outlives its call.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::null_mut;

use libloading::Library;

type Pointer = *mut c_void;
type Text = *const c_char;

macro_rules! api {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub(super) struct Api {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            pub fn load(path: &str) -> Result<&'static Self, libloading::Error> {
                // SAFETY: the user vouches for the library by naming it. It is leaked, so its functions stay valid.
                unsafe {
                    let library = Box::leak(Box::new(Library::new(path)?));
                    Ok(Box::leak(Box::new(Self { $($name: *library.get(stringify!($name))?,)* })))
                }
            }
        }
    };
}

api! {
    jdo_createOptions() -> Pointer;
    jdo_setOption(Pointer, Text, Text);
    jdo_freeOptions(Pointer);
    jdo_createStore(Pointer, Text) -> Pointer;
    jdo_init(Pointer, Text);
    jdo_createHandleCtx1(Pointer) -> Pointer;
    jdo_createHandleCtx2(Pointer, Pointer) -> Pointer;
    jdo_getHandleCtxErrorCode(Pointer) -> i32;
    jdo_getHandleCtxErrorMsg(Pointer) -> Text;
    jdo_freeHandleCtx(Pointer);
    jdo_mkdir(Pointer, Text, bool, i16, Pointer) -> bool;
    jdo_rename(Pointer, Text, Text, Pointer) -> bool;
    jdo_remove(Pointer, Text, bool, Pointer) -> bool;
    jdo_getFileStatus(Pointer, Text, Pointer) -> Pointer;
    jdo_getFileStatusPath(Pointer) -> Text;
    jdo_getFileStatusType(Pointer) -> i8;
    jdo_getFileStatusSize(Pointer) -> i64;
    jdo_getFileStatusMtime(Pointer) -> i64;
    jdo_freeFileStatus(Pointer);
    jdo_listDir(Pointer, Text, bool, Pointer) -> Pointer;
    jdo_getListDirResultSize(Pointer) -> i64;
    jdo_getListDirFileStatus(Pointer, usize) -> Pointer;
    jdo_isListDirResultTruncated(Pointer) -> bool;
    jdo_getListDirResultNextMarker(Pointer) -> Text;
    jdo_freeListDirResult(Pointer);
    jdo_open(Pointer, Text, i32, i16, Pointer) -> Pointer;
    jdo_getFileLength(Pointer, Pointer) -> i64;
    jdo_pread(Pointer, *mut c_char, i64, i64, Pointer) -> i64;
    jdo_write(Pointer, Text, i64, Pointer) -> i64;
    jdo_close(Pointer, Pointer) -> bool;
    jdo_freeIOContext(Pointer);
}

/// The SDK's error. A call that failed without giving one has code 0.
pub(super) struct Fault {
    pub code: i32,
    pub message: String,
}

impl Fault {
    /// A refusal by the service comes as a general I/O error, whose text begins with the code that matters.
    fn new(code: i32, message: String) -> Self {
        let cause =
            message.strip_prefix("Caused by error ").and_then(|rest| rest.split_once(':')?.0.parse().ok());
        Self { code: cause.unwrap_or(code), message }
    }
}

pub(super) type Outcome<T> = Result<T, Fault>;

#[derive(Clone, Copy)]
pub(super) enum Mode {
    Create = 0x1,
    Append = 0x4,
    Read = 0x10000,
}

pub(super) struct Status {
    pub path: String,
    pub is_folder: bool,
    pub size: u64,
    pub modified_ms: i64,
}

/// A connection to one bucket, kept for the life of the process.
#[derive(Clone, Copy)]
pub(super) struct Session {
    api: &'static Api,
    store: Pointer,
}

// SAFETY: the SDK's stores are made to be shared by threads, each call having a context of its own.
unsafe impl Send for Session {}
// SAFETY: as above.
unsafe impl Sync for Session {}

/// Something that the SDK made, with the function that frees it.
struct Owned(Pointer, unsafe extern "C" fn(Pointer));

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: see the module's head.
            unsafe { self.1(self.0) }
        }
    }
}

impl Api {
    pub fn connect(&'static self, uri: &str, options: &[(&str, String)], user: &str) -> Outcome<Session> {
        let (uri, user, options) = (c_text(uri)?, c_text(user)?, self.options(options)?);
        // SAFETY: see the module's head.
        let store = unsafe { (self.jdo_createStore)(options.0, uri.as_ptr()) };
        // The store may keep a pointer to them.
        std::mem::forget(options);
        let session = Session { api: self, store };
        succeeded(!store.is_null())?;
        // SAFETY: see the module's head.
        session.call(None, |context| unsafe { (self.jdo_init)(context, user.as_ptr()) }).map(|()| session)
    }

    fn options(&self, pairs: &[(&str, String)]) -> Outcome<Owned> {
        // SAFETY: see the module's head.
        unsafe {
            let options = Owned((self.jdo_createOptions)(), self.jdo_freeOptions);
            for (key, value) in pairs {
                (self.jdo_setOption)(options.0, c_text(key)?.as_ptr(), c_text(value)?.as_ptr());
            }
            Ok(options)
        }
    }

    /// # Safety
    /// `status` is a live file status.
    unsafe fn status(&self, status: Pointer) -> Status {
        const FOLDER: i8 = 1;
        // SAFETY: the caller's promise.
        unsafe {
            Status {
                path: text((self.jdo_getFileStatusPath)(status)),
                is_folder: (self.jdo_getFileStatusType)(status) == FOLDER,
                size: (self.jdo_getFileStatusSize)(status).max(0) as u64,
                modified_ms: (self.jdo_getFileStatusMtime)(status),
            }
        }
    }
}

impl Session {
    /// The SDK answers `false`, with no error, if they are there already.
    pub fn make_folders(&self, path: &str) -> Outcome<()> {
        let path = c_text(path)?;
        // SAFETY: see the module's head.
        self.call(None, |c| unsafe { (self.api.jdo_mkdir)(c, path.as_ptr(), true, 0o777, null_mut()) })
            .map(drop)
    }

    /// It refuses a target that exists.
    pub fn rename(&self, from: &str, to: &str) -> Outcome<()> {
        let (from, to) = (c_text(from)?, c_text(to)?);
        // SAFETY: see the module's head.
        succeeded(
            self.call(None, |c| unsafe { (self.api.jdo_rename)(c, from.as_ptr(), to.as_ptr(), null_mut()) })?,
        )
    }

    pub fn remove(&self, path: &str, is_recursive: bool) -> Outcome<()> {
        let path = c_text(path)?;
        // SAFETY: see the module's head.
        succeeded(
            self.call(None, |c| unsafe {
                (self.api.jdo_remove)(c, path.as_ptr(), is_recursive, null_mut())
            })?,
        )
    }

    pub fn stat(&self, path: &str) -> Outcome<Status> {
        let (api, path) = (self.api, c_text(path)?);
        // SAFETY: see the module's head.
        unsafe {
            let status =
                self.make(api.jdo_freeFileStatus, |c| (api.jdo_getFileStatus)(c, path.as_ptr(), null_mut()))?;
            Ok(api.status(status.0))
        }
    }

    /// One page of a folder, and the marker of the next if there is one.
    pub fn list(&self, folder: &str, marker: String) -> Outcome<(Vec<Status>, Option<String>)> {
        let (api, folder) = (self.api, c_text(folder)?);
        let options =
            api.options(&[("JDO_LIST_OPTS_IS_ITERATIVE", "true".into()), ("JDO_LIST_OPTS_MARKER", marker)])?;
        // SAFETY: see the module's head. The statuses belong to the page.
        unsafe {
            let page = self.make(api.jdo_freeListDirResult, |c| {
                (api.jdo_listDir)(c, folder.as_ptr(), false, options.0)
            })?;
            let indices = 0..(api.jdo_getListDirResultSize)(page.0).max(0) as usize;
            let statuses =
                indices.map(|index| api.status((api.jdo_getListDirFileStatus)(page.0, index))).collect();
            let is_truncated = (api.jdo_isListDirResultTruncated)(page.0);
            Ok((statuses, is_truncated.then(|| text((api.jdo_getListDirResultNextMarker)(page.0)))))
        }
    }

    pub fn open(&self, path: &str, mode: Mode) -> Outcome<File> {
        let (api, path) = (self.api, c_text(path)?);
        // SAFETY: see the module's head.
        let open =
            |context| unsafe { (api.jdo_open)(context, path.as_ptr(), mode as i32, 0o666, null_mut()) };
        Ok(File { session: *self, stream: self.make(api.jdo_freeIOContext, open)?, is_open: true })
    }

    fn make(
        &self,
        free: unsafe extern "C" fn(Pointer),
        call: impl FnOnce(Pointer) -> Pointer,
    ) -> Outcome<Owned> {
        let made = self.call(None, |context| Owned(call(context), free))?;
        succeeded(!made.0.is_null()).map(|()| made)
    }

    /// Runs `call` with a fresh context, and reads the error from it.
    fn call<T>(&self, stream: Option<&Owned>, call: impl FnOnce(Pointer) -> T) -> Outcome<T> {
        let api = self.api;
        // SAFETY: see the module's head.
        unsafe {
            let context = match stream {
                Some(stream) => (api.jdo_createHandleCtx2)(self.store, stream.0),
                None => (api.jdo_createHandleCtx1)(self.store),
            };
            let context = Owned(context, api.jdo_freeHandleCtx);
            let result = call(context.0);
            match (api.jdo_getHandleCtxErrorCode)(context.0) {
                0 => Ok(result),
                code => Err(Fault::new(code, text((api.jdo_getHandleCtxErrorMsg)(context.0)))),
            }
        }
    }
}

pub(super) struct File {
    session: Session,
    stream: Owned,
    is_open: bool,
}

// SAFETY: a stream is tied to no thread, and `&mut self` keeps it to one at a time.
unsafe impl Send for File {}

impl File {
    pub fn size(&mut self) -> Outcome<usize> {
        // SAFETY: see the module's head.
        self.count(|api, context| unsafe { (api.jdo_getFileLength)(context, null_mut()) })
    }

    /// Gives 0 at the end of the file, where the SDK gives -1.
    pub fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> Outcome<usize> {
        let (start, size) = (buffer.as_mut_ptr().cast(), buffer.len() as i64);
        // SAFETY: see the module's head. The SDK writes at most `size` bytes.
        self.count(|api, context| unsafe {
            (api.jdo_pread)(context, start, size, offset as i64, null_mut()).max(0)
        })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Outcome<()> {
        let (start, size) = (bytes.as_ptr().cast(), bytes.len() as i64);
        // SAFETY: see the module's head. The SDK reads `size` bytes, and copies them before it returns.
        let written =
            self.count(|api, context| unsafe { (api.jdo_write)(context, start, size, null_mut()) })?;
        succeeded(written == bytes.len())
    }

    /// What was written is durable once this succeeds.
    pub fn close(mut self) -> Outcome<()> {
        self.close_once()
    }

    fn close_once(&mut self) -> Outcome<()> {
        if !std::mem::take(&mut self.is_open) {
            return Ok(());
        }
        let api = self.session.api;
        // SAFETY: see the module's head.
        succeeded(
            self.session
                .call(Some(&self.stream), |context| unsafe { (api.jdo_close)(context, null_mut()) })?,
        )
    }

    fn count(&mut self, call: impl FnOnce(&Api, Pointer) -> i64) -> Outcome<usize> {
        let count = self.session.call(Some(&self.stream), |context| call(self.session.api, context))?;
        succeeded(count >= 0).map(|()| count as usize)
    }
}

impl Drop for File {
    /// Only a reader, or a writer that has already failed, is still open here.
    fn drop(&mut self) {
        let _ = self.close_once();
    }
}

fn succeeded(is_success: bool) -> Outcome<()> {
    is_success
        .then_some(())
        .ok_or_else(|| Fault { code: 0, message: "the call failed, giving no reason".into() })
}

fn c_text(text: &str) -> Outcome<CString> {
    const ILLEGAL_REQUEST: i32 = 1002;
    CString::new(text)
        .map_err(|_| Fault { code: ILLEGAL_REQUEST, message: "a name holds a NUL character".into() })
}

/// # Safety
/// `text` is null or a live C string.
unsafe fn text(text: Text) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
