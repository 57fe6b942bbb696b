//! A function's reply is parsed the same however it is split into reads.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&options, reply)) = input.split_first() else { return };
    funi_proxy::check_reply_parser(reply, usize::from(options >> 1) + 1, options & 1 == 1);
});
