//! Attention, and the other layers of language models.

pub mod decoder;
pub mod grouped;
pub mod multi_head;
pub mod rotary;
pub mod scaled;
