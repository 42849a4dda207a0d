// Texture and surface accesses. They compile, and the importer refuses them.
#pragma once

typedef unsigned long long cudaTextureObject_t;
typedef unsigned long long cudaSurfaceObject_t;

#define __ADLIR_ACCESS(name) \
  extern "C" __device__ void __adlir_unsupported_##name(); \
  template <class T = void, class... Arguments> __ADLIR_DEVICE T name(Arguments...) { \
    __adlir_unsupported_##name(); \
    return T(); \
  }

__ADLIR_ACCESS(tex1Dfetch) __ADLIR_ACCESS(tex1D) __ADLIR_ACCESS(tex2D) __ADLIR_ACCESS(tex3D)
__ADLIR_ACCESS(tex1DLod) __ADLIR_ACCESS(tex2DLod) __ADLIR_ACCESS(tex3DLod)
__ADLIR_ACCESS(tex1DLayered) __ADLIR_ACCESS(tex2DLayered) __ADLIR_ACCESS(texCubemap)
__ADLIR_ACCESS(surf1Dread) __ADLIR_ACCESS(surf2Dread) __ADLIR_ACCESS(surf3Dread)
__ADLIR_ACCESS(surf1Dwrite) __ADLIR_ACCESS(surf2Dwrite) __ADLIR_ACCESS(surf3Dwrite)

#undef __ADLIR_ACCESS
