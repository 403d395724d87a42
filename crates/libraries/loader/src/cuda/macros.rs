//! Turns the generated declarations into Rust.

/// Ties a module to the library that holds its functions.
macro_rules! library {
    ($name:literal) => {
        static LIBRARY: LazyLibrary = LazyLibrary::new($name);

        /// Loads the library now, if no call has done so. [`Library::cuda`] then says which of
        /// [`v12`] and [`v13`] applies.
        pub fn library() -> Result<&'static Library> {
            LIBRARY.get()
        }
    };
}

macro_rules! aliases {
    ($($name:ident = $target:ty;)*) => {
        $(pub type $name = $target;)*
    };
}

macro_rules! opaque {
    ($($name:ident;)*) => {
        $(#[repr(C)]
        pub struct $name([u8; 0], std::marker::PhantomData<*mut std::marker::PhantomPinned>);)*
    };
}

/// A newer library may return a value that no header here names, so these are not Rust enums.
macro_rules! enums {
    ($($name:ident: $integer:ty { $($constant:ident = $value:literal),* })*) => {$(
        #[repr(transparent)]
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub struct $name(pub $integer);

        $(pub const $constant: $name = $name($value);)*

        impl $name {
            pub(crate) const NAMES: Names = &[$(($value, stringify!($constant))),*];
        }

        impl std::fmt::Debug for $name {
            #[inline]
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write_constant(f, Self::NAMES, self.0.into())
            }
        }
    )*};
}

macro_rules! records {
    ($($keyword:ident $name:ident [$size:literal, $alignment:literal] { $($field:ident: $kind:ty),* })*) => {$(
        #[repr(C, align($alignment))]
        #[derive(Clone, Copy)]
        pub $keyword $name { $(pub $field: $kind),* }

        impl Default for $name {
            /// All zeros, which is how C programs start these.
            #[inline]
            fn default() -> Self {
                // SAFETY: every field is a number, a raw pointer or an optional function.
                unsafe { std::mem::zeroed() }
            }
        }

        // The size is the C compiler's on 64-bit Linux. Windows has a shorter `long`.
        #[cfg(all(unix, target_pointer_width = "64"))]
        const _: () = assert!(size_of::<$name>() == $size);
    )*};
}

macro_rules! constants {
    ($($name:ident: $kind:ty = $value:expr;)*) => {
        $(pub const $name: $kind = $value;)*
    };
}

/// A `status` function gives `Ok(())` for success. A `value` function gives what C returned.
macro_rules! functions {
    ($($style:ident $name:ident($($parameter:ident: $kind:ty),*) -> $result:ty $(= $lookup:expr)?;)*) => {$(
        #[inline]
        pub unsafe fn $name($($parameter: $kind),*) -> Result<functions!(@output $style $result)> {
            static FUNCTION: LazyFunction =
                LazyFunction::new(&LIBRARY, stringify!($name), functions!(@lookup $($lookup)?));
            // SAFETY: the lookup finds only a function whose header gave this signature, and the
            // caller vouches for the arguments.
            let result = unsafe {
                match FUNCTION.get::<unsafe extern "C" fn($($kind),*) -> $result>() {
                    Ok(function) => function($($parameter),*),
                    Err(error) => return Err(error),
                }
            };
            functions!(@finish $style FUNCTION result $result)
        }
    )*};
    (@lookup) => { Lookup::Same };
    (@lookup $lookup:expr) => { $lookup };
    (@output status $result:ty) => { () };
    (@output value $result:ty) => { $result };
    (@finish status $function:ident $value:ident $result:ty) => {
        $function.check($value.0, <$result>::NAMES)
    };
    (@finish value $function:ident $value:ident $result:ty) => { Ok($value) };
}
